"""Each kind of incident's remedies, in the live loop on an injected clock."""

from datetime import UTC, datetime
from itertools import pairwise

import pytest

from fleetward_core.events import EventKind, Origin
from fleetward_core.vocabulary import DecisionStatus, Mode
from fleetward_supervisor.policy.pacing import reset_time
from tests.support.scenario import START, Scenario, in_pane
from tests.support.supervisor_harness import SupervisorHarness

QUICK = {"tick_s": 15}


def done(*actions):
    return [f"{action} {'sent' if action == 'escalate' else 'confirmed'}" for action in actions]


def until_escalated(run, more):
    run.play_until(lambda: "escalate sent" in run.steps(), more)


def test_a_hang_is_interrupted_within_two_minutes_then_restarted_then_escalated(database):
    run = SupervisorHarness(database, in_pane().work(), **QUICK)
    until_escalated(run, lambda: run.scenario.wait(60))
    assert run.steps() == done("interrupt", "restart", "escalate")
    assert run.act_times()[0] - 6 < 120


def test_an_agent_that_answers_and_loops_on_goes_up_the_ladder(database):
    run = SupervisorHarness(database, in_pane().work(), **QUICK)
    until_escalated(run, lambda: run.scenario.repeat(10, after=3))
    assert run.steps() == done("interrupt", "interrupt", "restart", "escalate")


def test_an_error_loop_has_its_helper_within_three_minutes(database):
    run = SupervisorHarness(database, in_pane().work())
    run.then(run.scenario.repeat(44, "make", ok=False, after=4))
    assert run.steps()[:2] == done("interrupt", "spawn_helper")
    assert run.act_times()[1] - 6 < 180


@pytest.mark.parametrize(
    ("capabilities", "ladder", "step"),
    [
        ({"helpers_at_work": 2}, "spawn_helper", "spawn_helper blocked no_helper"),
        ({"can_be_helped": False}, "spawn_helper", "spawn_helper blocked no_helper"),
        ({"can_resume": False}, "restart", "restart blocked cannot_resume"),
    ],
)
def test_a_step_that_cannot_be_taken_escalates(database, capabilities, ladder, step):
    run = SupervisorHarness(database, in_pane(), ladders={"error_loop": [ladder, "escalate"]})
    run.limit(**capabilities)
    run.then(run.scenario.repeat(10, "make", ok=False))
    assert run.steps() == [step, "escalate sent"]


@pytest.mark.parametrize(
    ("ladder", "steps"),
    [
        (["intervene"], done("intervene")),
        (["restart"], ["restart blocked no_rule_agrees", "escalate sent"]),
    ],
)
def test_the_forest_alone_leads_to_a_nudge_but_never_to_a_restart(database, ladder, steps):
    run = SupervisorHarness(database, in_pane().work(30), ladders={"degraded": ladder}, **QUICK)
    run.then(run.scenario.work(14, after=20))
    assert [incident.detectors for incident in run.journal.incidents()] == [["forest"]]
    assert run.steps() == steps


def test_an_agent_that_crashes_at_every_start_backs_off_and_is_given_up(database):
    run = SupervisorHarness(database, in_pane().work().pane("exited", ok=False), **QUICK)
    run.status = DecisionStatus.UNCONFIRMED
    until_escalated(run, lambda: run.scenario.wait(120))
    assert [after - before for before, after in pairwise(run.act_times())] == [30, 60, 120, 240]
    assert run.steps() == 5 * ["restart unconfirmed"] + ["escalate sent"]


def test_a_longer_ladder_still_stops_at_a_storm_of_restarts(database):
    scenario = in_pane().pane("exited", ok=False)
    run = SupervisorHarness(database, scenario, ladders={"crashed": "restart*9"}, tick_s=30)
    until_escalated(run, lambda: run.scenario.wait(120))
    assert run.steps() == 5 * done("restart") + ["restart blocked restart_storm", "escalate sent"]


def test_a_usage_limit_parks_until_its_reset_and_spends_no_budget(database):
    notice = {"detail": "Usage limit reached. Try again in 10 minutes", "status_code": 429}
    run = SupervisorHarness(
        database, in_pane().work().pane("at_prompt", **notice), budget=0, tick_s=30
    )
    run.then(run.scenario.wait(570))
    assert run.steps() == ["intervene held parked"]
    run.then(run.scenario.wait(60))
    run.then(run.scenario.pane("working").work(20))
    assert (run.steps(), run.outcomes()) == (done("intervene"), ["resolved"])


def test_a_client_that_is_still_retrying_gets_no_message(database):
    run = SupervisorHarness(database, in_pane().pane("retrying", status_code=429), tick_s=60)
    run.then(run.scenario.wait(900))
    assert run.steps() == ["intervene held parked"]


def test_after_an_outage_the_agents_are_resumed_one_by_one(database):
    scenarios = [in_pane(instance=name).work() for name in "abc"]
    run = SupervisorHarness(database, *scenarios)
    run.then(
        *(
            s.pane("at_prompt", detail="API Error: 529", status_code=529).wait(110)
            for s in scenarios
        )
    )
    assert ([incident.kind for incident in run.journal.incidents()], run.steps()) == (
        ["outage"],
        [],
    )
    run.then(*(scenario.wait(65) for scenario in scenarios))
    assert run.steps()[:3] == 3 * done("intervene")
    assert [after - before for before, after in pairwise(run.act_times())] == [5, 5]


@pytest.mark.parametrize("step", ["interrupt", "terminate"])
def test_overspending_is_stopped_without_a_message_and_escalated(database, step):
    settings = {"detect": {"max_cost_usd": 0.05}, "ladders": {"overspend": [step]}}
    run = SupervisorHarness(database, in_pane(), **settings)
    run.then(run.scenario.work(8))
    run.then(run.scenario.pane("exited" if step == "terminate" else "at_prompt", ok=False).wait(40))
    assert (run.steps(), run.messages) == (done(step, "escalate"), [None])
    assert [incident.kind for incident in run.journal.incidents()] == ["overspend"]


def test_a_limit_on_cost_counts_what_has_left_the_window(database):
    run = SupervisorHarness(
        database, in_pane().work(4).pane("at_prompt"), detect={"max_cost_usd": 0.05}
    ).play()
    run.clock.now = run.scenario.wait(9000).now
    run.then(run.scenario.pane("working").work(2).wait(5))
    assert run.steps()[0] == "interrupt confirmed"


def test_a_waiting_agent_is_handed_work_only_if_any_is_queued(database):
    run = SupervisorHarness(database, in_pane().work().pane("at_prompt"), tick_s=30)
    run.then(run.scenario.wait(300))
    assert run.steps() == []
    run.then(run.scenario.add(EventKind.QUEUE, amount=2).wait(150))
    assert run.steps() == done("reassign")


def test_a_ring_of_three_is_one_incident_and_is_broken_within_five_minutes(database):
    scenarios = [in_pane(instance=name).work() for name in "bca"]
    for scenario, peer in zip(scenarios, "cab", strict=True):
        scenario.wait(1).add(EventKind.WAIT, name=peer)
    run = SupervisorHarness(database, *scenarios, **QUICK)
    run.play_until(run.steps, lambda: [scenario.wait(15) for scenario in scenarios])
    run.then(*(scenario.work(15) for scenario in scenarios))
    [incident] = run.journal.incidents()
    assert (incident.kind, incident.outcome, run.steps()) == (
        "deadlock",
        "resolved",
        done("coordinate"),
    )
    assert "a -> b -> c -> a" in incident.evidence
    assert incident.closed_at - incident.onset_at < 300


@pytest.mark.parametrize(
    ("peer", "kinds"),
    [("busy", []), ("idle", ["deadlock"]), ("dead", ["deadlock"]), ("nobody", ["deadlock"])],
)
def test_a_wait_for_a_peer_that_cannot_answer_is_a_deadlock(database, peer, kinds):
    scenarios = [
        in_pane().work().wait(1).add(EventKind.WAIT, name=peer).wait(200),
        in_pane(instance="busy").work(100),
        in_pane(instance="idle").pane("at_prompt").wait(200),
        in_pane(instance="dead").pane("exited", ok=True).wait(200),
    ]
    run = SupervisorHarness(database, *scenarios, tick_s=30).play()
    assert [incident.kind for incident in run.journal.incidents()] == kinds


@pytest.mark.parametrize(("lead", "told"), [("lead", "lead"), ("elsewhere", "busy")])
def test_an_imbalance_is_corrected_within_ten_minutes(database, lead, told):
    busy = in_pane(instance="busy").add(EventKind.QUEUE, amount=5, name=lead)
    idle = in_pane(instance="idle").add(EventKind.QUEUE, amount=0, name=lead).pane("at_prompt")
    boss = in_pane(instance="lead").pane("at_prompt")
    run = SupervisorHarness(database, busy, idle, boss, **QUICK)
    run.play_until(run.steps, lambda: (busy.work(3, after=5), idle.wait(15), boss.wait(15)))
    run.then(busy.work(6, after=5), idle.pane("working").work(6, after=5), boss.wait(30))
    [decision], [incident] = run.decisions(), run.journal.incidents()
    assert (decision.action, decision.instance, incident.outcome) == ("rebalance", told, "resolved")
    assert "busy is busy and has work queued, while idle is idle" in decision.message
    assert incident.closed_at - START < 600


def test_a_person_is_reminded_ever_less_often_until_they_acknowledge(database):
    run = SupervisorHarness(database, in_pane().pane("dialog"), notify={"remind_s": 120}, tick_s=60)
    run.then(run.scenario.wait(600))
    assert [d.created_at - START for d in run.decisions()] == [60, 180, 420]
    run.supervisor.acknowledge(1)
    run.then(run.scenario.wait(600).pane("working").work(40))
    assert [notice.type for notice in run.notices] == 3 * ["escalation"] + ["ended"]


def test_a_remedy_that_keeps_being_approved_and_working_earns_trust_until_a_rejection(database):
    limits = {
        "trust_proven": True,
        "budget": 99,
        "cool_down_s": 1,
        "ladders": {"loop": "interrupt*20"},
    }
    run = SupervisorHarness(database, in_pane(), mode=Mode.APPROVE, **limits, **QUICK)

    def loop(command, approve):
        known = len(run.steps())
        run.play_until(
            lambda: len(run.steps()) > known, lambda: run.scenario.repeat(15, command, after=1)
        )
        proposal = run.decisions()[-1]
        if approve is not None:
            run.supervisor.answer(proposal.incident_id, approve)
        run.then(run.scenario.repeat(15, command, after=1))
        run.then(run.scenario.work(15, after=1))
        return proposal

    *_, fifth = (loop(command, True) for command in "abcde")
    assert (fifth.advice, fifth.confidence) == ("best so far: interrupt worked 4 of 4 times", 0.98)
    run.restart()
    assert loop("f", None).status == "confirmed"
    run.limit(person_typing=True)
    loop("g", False)
    run.limit()
    assert loop("h", None).status == "proposed"


@pytest.mark.parametrize(
    ("notice", "minutes"),
    [
        ("You've hit your limit · resets 3pm", 30),
        ("Usage limit reached. Try again at 2:10 AM.", 700),
        ("limit reached, resets at 14:00", -30),
        ("try again in 1 hour and 5 minutes", 65),
        ("resets in 400 days", 1440),
        ("429 Too Many Requests", None),
        ("resets 31 December", None),
    ],
)
def test_a_reset_time_is_read_as_local_time(notice, minutes):
    shown_at = (
        datetime.now(UTC)
        .astimezone()
        .replace(hour=14, minute=30, second=0, microsecond=0)
        .timestamp()
    )
    assert reset_time(notice, shown_at) == (minutes and shown_at + 60 * minutes)


def test_helpers_that_are_asked_for_in_one_tick_count_against_the_cap(database):
    scenarios = [in_pane(instance=name).repeat(8, "make", ok=False) for name in "abc"]
    run = SupervisorHarness(database, *scenarios, ladders={"error_loop": ["spawn_helper"]}).play()
    assert run.steps()[:3] == [
        *done("spawn_helper", "spawn_helper"),
        "spawn_helper blocked no_helper",
    ]


def test_a_hang_after_a_lost_turns_nudge_is_interrupted(database):
    lost = {"detail": "API Error: 500", "status_code": 500}
    run = SupervisorHarness(database, in_pane().work().pane("at_prompt", **lost), **QUICK)
    run.play_until(lambda: run.messages, lambda: run.scenario.wait(15))
    run.then(run.scenario.pane("working").wait(180))
    assert run.steps() == done("intervene", "interrupt")


def test_an_agent_that_never_takes_its_queued_work_is_escalated(database):
    scenario = in_pane().work().pane("at_prompt").add(EventKind.QUEUE, amount=2)
    run = SupervisorHarness(database, scenario, tick_s=30)
    run.play_until(run.steps, lambda: scenario.wait(30))
    run.then(scenario.pane("working").wait(30).pane("at_prompt").wait(300))
    assert run.steps() == done("reassign", "escalate")


def test_no_message_goes_to_an_agent_that_has_asked_a_person(database):
    scenario = in_pane().work().wait(1).add(EventKind.WAIT, name="nobody")
    run = SupervisorHarness(database, scenario.pane("at_prompt").add(EventKind.QUESTION), **QUICK)
    run.then(scenario.wait(120))
    assert ("coordinate held awaits_person" in run.steps(), run.messages) == (True, [])


@pytest.mark.parametrize(("answered", "outcome"), [(False, None), (True, "finished")])
def test_a_question_stands_all_night_and_through_a_restart_until_it_is_answered(
    database, answered, outcome
):
    scenario = (
        Scenario().pane("working").wait(5).pane("at_prompt").add(EventKind.QUESTION, Origin.PANE)
    )
    run = SupervisorHarness(database, scenario, tick_s=60)
    run.then(scenario.wait(180))
    if answered:
        run.then(scenario.pane("working").wait(5).pane("at_prompt").wait(120))
    for _ in range(3):
        run.clock.now = scenario.wait(4000).now
        run.then(scenario.wait(180))
    run.restart()
    run.then(scenario.wait(180))
    assert run.outcomes() == [outcome]


def test_a_restart_that_leaves_no_agent_is_escalated(database):
    run = SupervisorHarness(database, in_pane().work().pane("exited", ok=False), **QUICK)
    run.status = DecisionStatus.UNCONFIRMED
    run.play_until(run.act_times, lambda: run.scenario.wait(15))
    run.then(run.scenario.pane("exited").wait(15))
    assert run.steps() == ["restart unconfirmed", "escalate sent"]


def test_work_from_before_a_crash_that_arrives_after_its_restart_is_no_recovery(database):
    scenario = in_pane().work().wait(5).pane("exited", ok=False)
    crashed_at, run = scenario.now, SupervisorHarness(database, scenario, **QUICK)
    run.play_until(run.steps, lambda: scenario.wait(15))
    scenario.pane("starting").add(EventKind.TOOL_CALL, name="late", occurred_at=crashed_at - 1)
    run.then(scenario.pane("working").wait(15))
    assert run.outcomes() == [None]
    run.then(scenario.work(10))
    assert run.outcomes() == ["resolved"]


def test_an_outage_does_not_close_the_crash_that_it_began_with(database):
    first, *others = (in_pane(instance=name).work() for name in "abc")
    run = SupervisorHarness(database, first, *others, mode=Mode.APPROVE, **QUICK)
    run.then(first.pane("exited", ok=False).wait(15), *(each.wait(15) for each in others))
    run.then(first.wait(15), *(each.pane("exited", ok=False).wait(15) for each in others))
    assert [(each.kind, each.outcome) for each in run.journal.incidents()] == [
        ("crashed", None),
        ("outage", None),
    ]


FULL = {"detail": "Prompt is too long", "status_code": 413}


def test_a_full_context_is_compacted_once_and_then_needs_a_person(database):
    run = SupervisorHarness(database, in_pane().work().pane("at_prompt", **FULL), **QUICK)
    run.limit(can_compact=True)
    run.play_until(lambda: run.messages, lambda: run.scenario.wait(15))
    run.then(run.scenario.pane("working").work(10).pane("at_prompt", **FULL).wait(300))
    assert run.steps() == done("compact", "escalate")


def test_a_full_context_that_cannot_be_compacted_gets_no_message(database):
    run = SupervisorHarness(database, in_pane().work().pane("at_prompt", **FULL), **QUICK)
    run.then(run.scenario.wait(45))
    assert (run.steps(), run.messages) == (done("escalate"), [])


def test_compaction_that_thrashes_gets_no_message(database):
    run = SupervisorHarness(database, in_pane().work(), **QUICK)
    run.then(run.scenario.every(30, 4, EventKind.COMPACTION))
    assert (run.steps(), run.messages) == (done("escalate"), [])
