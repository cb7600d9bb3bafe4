"""Modes, guards and budgets, in the live loop on a real store and an injected clock."""

import threading

import pytest

from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind, Origin
from fleetward_core.vocabulary import DecisionStatus, Mode, Verdict
from fleetward_store.journal import Journal
from fleetward_supervisor.actuators.base import Delivery
from tests.support import wait_until
from tests.support.scenario import Scenario, in_pane
from tests.support.supervisor_harness import SupervisorHarness


@pytest.fixture
def looping(database):
    def rehearse(scenario=None, **options):
        return SupervisorHarness(
            database, (scenario or in_pane()).work(), **{"tick_s": 15} | options
        )

    return rehearse


def test_a_loop_is_interrupted_once_and_resolved_by_new_work(looping):
    run = looping(tick_s=5)
    run.loop_until_decided()
    assert (run.steps(), run.outcomes()) == (["interrupt confirmed"], [None])
    run.then(run.scenario.work(5))
    assert (len(run.messages), run.outcomes()) == (1, ["resolved"])
    assert run.messages[0].startswith("[fleetward] ")
    assert ("The program is ls." in run.messages[0], "listing" in run.messages[0]) == (True, False)


def test_a_reply_is_no_recovery_and_a_spent_budget_escalates(looping):
    run = looping(ladders={"loop": ["interrupt*9"]})
    run.loop_until_decided()
    run.then(run.scenario.add(EventKind.OUTPUT, Origin.PANE).repeat(70, after=5))
    spent = ["interrupt blocked budget", "escalate sent"]
    assert run.steps() == 3 * ["interrupt confirmed"] + spent
    assert (len(run.messages), run.outcomes()) == (3, [None])


def test_interrupts_are_a_cool_down_apart(looping):
    run = looping(cool_down_s=200)
    run.loop_until_decided()
    run.then(run.scenario.repeat(30, after=5))
    assert run.steps() == ["interrupt confirmed", "interrupt held cool_down"]
    run.then(run.scenario.repeat(12, after=5))
    assert run.steps() == 2 * ["interrupt confirmed"]


@pytest.mark.parametrize(
    ("good_calls", "last"), [(5, "escalate sent"), (20, "interrupt confirmed")]
)
def test_only_a_long_spell_of_progress_refills_the_budget(looping, good_calls, last):
    run = looping(budget=1, refill_s=150)
    run.loop_until_decided()
    run.then(run.scenario.work(good_calls, after=10))
    run.loop_until_decided()
    assert run.steps()[-1] == last


def test_a_restart_does_not_refill_the_budget(looping):
    run = looping(budget=1)
    run.loop_until_decided()
    run.restart()
    run.loop_until_decided()
    assert run.steps() == ["interrupt confirmed", "interrupt blocked budget", "escalate sent"]


def test_an_action_cut_short_by_a_restart_is_not_repeated(looping):
    run = looping()
    run.loop_until_decided(settle=False)
    assert run.steps() == ["interrupt acting"]
    run.restart()
    run.then(run.scenario.pane("at_prompt").wait(60))
    assert run.steps() == ["interrupt unconfirmed", "escalate sent"]
    assert (len(run.messages), run.outcomes()) == (1, [None])


def test_observe_mode_records_and_types_nothing(looping):
    run = looping(mode=Mode.OBSERVE)
    run.then(run.scenario.repeat(40))
    assert (run.steps(), run.messages) == (["interrupt observed mode", "escalate sent"], [])


def test_an_instances_own_mode_comes_before_the_fleets(looping):
    run = looping()
    run.limit(mode=Mode.OBSERVE)
    run.loop_until_decided()
    assert (run.steps(), run.messages) == (["interrupt observed mode", "escalate sent"], [])


def test_approve_mode_acts_only_once_a_person_approves(looping):
    run = looping(mode=Mode.APPROVE)
    run.then(run.scenario.repeat(40))
    assert (run.steps(), run.messages) == (["interrupt proposed approval"], [])
    run.supervisor.answer(1, approved=True)
    run.then(run.scenario.repeat(3))
    assert (run.steps(), len(run.messages)) == (["interrupt confirmed"], 1)


def test_a_rejection_ends_the_proposals(looping):
    run = looping(mode=Mode.APPROVE)
    run.loop_until_decided()
    run.supervisor.answer(1, approved=False)
    run.then(run.scenario.repeat(60))
    assert (run.steps(), run.messages) == (["interrupt rejected"], [])


def test_an_approval_that_comes_after_recovery_expires(looping):
    run = looping(mode=Mode.APPROVE, tick_s=5)
    run.loop_until_decided()
    run.supervisor.answer(1, approved=True)
    run.then(run.scenario.work(5))
    assert (run.steps(), run.messages) == (["interrupt expired"], [])
    with pytest.raises(FleetwardError, match=r"no proposal waiting.*expired"):
        run.supervisor.answer(1, approved=True)
    with pytest.raises(FleetwardError, match="no incident 2"):
        run.supervisor.answer(2, approved=True)


def test_an_incident_marked_wrong_gets_no_action_and_is_dismissed(looping):
    run = looping(mode=Mode.APPROVE)
    run.loop_until_decided()
    run.supervisor.review(1, Verdict.WRONG)
    run.then(run.scenario.repeat(10).work(5))
    assert (run.steps(), run.outcomes()) == (["interrupt expired"], ["dismissed"])


@pytest.mark.parametrize("mode", Mode)
def test_a_dialog_is_escalated_in_every_mode_and_gets_no_key(looping, mode):
    run = looping(mode=mode)
    run.then(run.scenario.pane("dialog", detail="Proceed?").wait(150))
    assert (run.steps(), run.messages) == (["escalate sent"], [])


def test_an_instance_with_no_pane_goes_straight_to_a_person(looping):
    run = looping(Scenario().prompt())
    run.limit(has_pane=False)
    run.loop_until_decided()
    assert run.steps() == ["interrupt blocked no_pane", "escalate sent"]


def test_unbound_telemetry_never_leads_to_a_key(looping):
    run = looping(in_pane(origin=Origin.UNBOUND))
    run.loop_until_decided()
    assert run.steps() == ["interrupt blocked unbound_telemetry", "escalate sent"]
    assert not run.messages


def test_imported_history_leads_to_nothing(looping):
    run = looping(Scenario(origin=Origin.IMPORT).prompt())
    run.then(run.scenario.repeat(30))
    assert run.outcomes() == []


def test_the_fleets_hourly_cap_holds(looping):
    run = looping(hourly_cap=1)
    run.then(run.scenario.repeat(40, after=5))
    assert run.steps() == ["interrupt confirmed", "interrupt blocked hourly_cap", "escalate sent"]


def test_an_unsafe_screen_defers_and_then_escalates(looping):
    run = looping()
    run.limit(safe_now=frozenset())
    run.then(run.scenario.repeat(30))
    assert run.steps() == ["interrupt held unsafe_screen"]
    run.then(run.scenario.repeat(60))
    assert (run.steps(), run.messages) == (["interrupt refused unsafe_screen", "escalate sent"], [])


def test_a_refusal_at_the_keyboard_spends_no_budget(looping):
    run = looping(budget=1, tick_s=5)
    run.status = DecisionStatus.REFUSED
    run.loop_until_decided()
    run.status = DecisionStatus.CONFIRMED
    run.then(run.scenario.repeat(1, after=5))
    assert run.steps() == ["interrupt confirmed"]


def test_a_person_is_told_when_the_agent_stops_after_our_interrupt(looping):
    run = looping()
    run.loop_until_decided()
    run.then(run.scenario.wait(3).pane("at_prompt").wait(30))
    assert (run.steps(), run.outcomes()) == (["interrupt confirmed", "escalate sent"], ["finished"])


def test_each_interrupt_doubles_the_patience_with_a_slow_thinker(looping):
    run = looping(ladders={"stuck": ["interrupt*2"]})
    run.then(run.scenario.wait(420))
    first, second = run.decisions()
    assert 200 < second.acted_at - first.acted_at <= 210


def test_time_asleep_is_not_silence(looping):
    run = looping(tick_s=5).play()
    run.scenario.wait(3000)
    run.clock.now = run.scenario.now - 5
    run.then(run.scenario.wait(90))
    assert run.outcomes() == []
    run.then(run.scenario.wait(20))
    assert run.steps() == ["interrupt confirmed"]


def test_no_key_is_sent_while_the_intent_cannot_be_stored(looping, monkeypatch):
    run = looping(tick_s=5)
    save = Journal.save

    def full_disk(journal, incidents, decisions, states, **more):
        if decisions:
            raise OSError("No space left on device")
        save(journal, incidents, decisions, states, **more)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "save", full_disk)
        with pytest.raises(OSError, match="No space"):
            run.loop_until_decided()
    assert run.messages == []
    run.then(run.scenario.repeat(1, after=5))
    assert (run.steps(), len(run.messages)) == (["interrupt confirmed"], 1)


def test_the_live_loop_and_replay_find_the_same_incidents(looping):
    scenario = in_pane().work().repeat(12).work(4).wait(130).work().pane("dialog").wait(30)
    run = looping(scenario.pane("working"), mode=Mode.OBSERVE, tick_s=5)
    run.then(run.scenario.wait(10))
    assert [incident.kind for incident in scenario.incidents()] == ["loop", "stuck", "needs_input"]
    assert run.journal.incidents() == scenario.incidents()


def test_a_step_that_is_started_no_longer_gives_the_reason_for_which_it_was_held(looping):
    run = looping(tick_s=15)
    run.supervisor.overrides.set_paused(None, True)
    run.loop_until_decided()
    assert run.decisions()[0].result == "acting is paused"
    run.supervisor.overrides.set_paused(None, False)
    run.play_until(run.act_times, lambda: run.scenario.repeat(1, after=5), settle=False)
    assert (run.steps(), run.decisions()[0].result) == (["interrupt acting"], None)
    run.supervisor.settle()


def test_a_pause_holds_at_once_and_outlives_a_restart(looping):
    run = looping(tick_s=5)
    run.supervisor.overrides.set_paused(None, True)
    run.restart()
    run.loop_until_decided()
    assert run.steps() == ["interrupt held paused"]
    run.supervisor.overrides.set_paused(None, False)
    run.then(run.scenario.repeat(1, after=5))
    assert (run.steps(), run.decisions()[0].guards) == (["interrupt confirmed"], ["paused"])


@pytest.mark.parametrize("stop", ["pause", "observe"])
def test_the_ladder_goes_on_after_a_long_pause_or_a_change_of_mode(looping, stop):
    run = looping(tick_s=30)
    run.supervisor.overrides.set_paused(None, stop == "pause")
    run.supervisor.overrides.set_mode(None, Mode.OBSERVE if stop == "observe" else Mode.AUTO)
    run.then(run.scenario.repeat(50, after=5))
    assert (run.steps()[1:], run.messages) == (["escalate sent"], [])
    run.supervisor.overrides.set_paused(None, False)
    run.supervisor.overrides.set_mode(None, Mode.AUTO)
    run.then(run.scenario.repeat(6, after=5))
    assert run.steps()[2:] == ["interrupt confirmed"]


def test_the_most_particular_mode_wins_but_observe_for_the_fleet_stops_everything(looping):
    settings = {"instances": [{"match": "db-*", "mode": "observe"}], "modes": {"loop": "auto"}}
    overrides = looping(mode=Mode.APPROVE, **settings).supervisor.overrides

    def modes():
        cases = (
            ("a", "stuck", None),
            ("a", "loop", None),
            ("db-1", "loop", None),
            ("db-1", "loop", Mode.APPROVE),
        )
        return [overrides.mode(*case) for case in cases]

    assert modes() == ["approve", "auto", "observe", "approve"]
    overrides.set_mode("db-1", Mode.AUTO)
    assert modes() == ["approve", "auto", "auto", "auto"]
    overrides.set_mode(None, Mode.OBSERVE)
    assert modes() == 4 * ["observe"]


def test_a_pane_that_a_person_is_typing_in_is_left_alone(looping):
    run = looping()
    run.limit(person_typing=True)
    run.then(run.scenario.repeat(20, after=10))
    assert (run.steps(), run.messages) == (["interrupt held person_typing"], [])


def test_a_decision_is_exported_as_a_span_once(looping):
    run = looping(tick_s=5)
    run.loop_until_decided()
    run.then(run.scenario.work(5))
    [span] = run.spans
    assert (span.name, span.attributes["fleetward.decision.status"]) == (
        "fleetward.decision interrupt",
        "confirmed",
    )
    assert run.decisions()[0].worked is True


def test_a_slow_or_failing_action_holds_up_no_tick_and_no_other_instance(database):
    scenarios = [in_pane(instance=name).work().repeat(12) for name in ("failing", "quick", "slow")]
    run, released = SupervisorHarness(database, *scenarios), threading.Event()

    def carry_out(decision):
        assert decision.instance != "failing", "a fault of our own"
        released.wait(60 * (decision.instance == "slow"))
        return Delivery(DecisionStatus.CONFIRMED, "")

    run.carry_out = carry_out
    run.play(settle=False)
    expected = ["interrupt unconfirmed", "interrupt confirmed", "interrupt acting"]
    wait_until(lambda: run.supervisor.tick() or run.steps()[:3] == expected)
    released.set()
