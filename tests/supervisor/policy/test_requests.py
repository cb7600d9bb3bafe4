"""A supervisor's requests, and handing incidents to the supervisor agent, on an injected clock."""

import pytest

from fleetward_core.commands import CommandKind
from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind, Origin
from fleetward_core.vocabulary import SUPERVISOR_AGENT, Action, DecisionStatus, Mode
from fleetward_supervisor.policy.requests import ActionRequest
from tests.support.scenario import Scenario, in_pane
from tests.support.supervisor_harness import SupervisorHarness

ONE_STEP = {"loop": ["interrupt"]}


def ask(run, action=Action.INTERVENE, text="Try the other flag"):
    return run.supervisor.request(ActionRequest(action, "agent", text, "lead"))


def working(database, scenario=None, **options):
    return SupervisorHarness(database, (scenario or in_pane()).work(5), **{"tick_s": 20} | options)


def go_on(run, seconds=20):
    run.then(run.scenario.work(seconds // 5, after=5))


@pytest.mark.parametrize(
    ("options", "capabilities", "step"),
    [
        ({}, {}, "intervene confirmed"),
        ({"mode": Mode.OBSERVE}, {}, "intervene observed mode"),
        ({"modes": {"request": Mode.APPROVE}}, {}, "intervene proposed approval"),
        ({"budget": 0}, {}, "intervene blocked budget"),
        ({"hourly_cap": 0}, {}, "intervene blocked hourly_cap"),
        ({}, {"safe_now": frozenset()}, "intervene held unsafe_screen"),
        ({}, {"person_typing": True}, "intervene held person_typing"),
    ],
)
def test_a_request_meets_the_guards_of_any_decision(database, options, capabilities, step):
    run = working(database, **options)
    run.limit(**capabilities)
    ask(run)
    go_on(run)
    assert run.steps() == [step] and len(run.messages) == step.endswith("confirmed")


def test_an_agent_in_no_pane_gets_a_request_through_its_handler(database):
    run = working(database, Scenario().prompt())
    run.limit(has_pane=False, safe_now=frozenset(), commands=frozenset({CommandKind.MESSAGE}))
    ask(run, Action.TERMINATE)
    ask(run)
    go_on(run)
    assert run.steps() == ["terminate blocked no_handler", "intervene confirmed"]
    assert run.decisions()[1].command == "message"


def test_telemetry_that_could_be_anyones_gets_no_key_on_request_either(database):
    run = working(database, in_pane(origin=Origin.UNBOUND))
    ask(run)
    go_on(run)
    assert run.steps() == ["intervene blocked unbound_telemetry"]


def test_a_message_does_not_pass_for_the_answer_to_a_question(database):
    run = working(database)
    run.then(run.scenario.add(EventKind.CHECKPOINT, name="blocked").wait(40))
    ask(run)
    run.then(run.scenario.wait(20))
    assert run.steps()[-1] == "intervene held awaits_person"


def test_requests_and_ladders_spend_one_budget_and_keep_one_cool_down(database):
    run = working(database, budget=2, cool_down_s=40)
    loop_until(run, "confirmed")
    ask(run)
    go_on(run)
    assert run.steps() == ["interrupt confirmed", "intervene held cool_down"]
    go_on(run)
    run.restart()
    loop_until(run, "escalate")
    assert run.steps()[1:] == ["intervene confirmed", "interrupt blocked budget", "escalate sent"]


def test_asking_in_vain_does_not_keep_the_budget_from_refilling(database):
    run = working(database, budget=1, refill_s=30, cool_down_s=20)
    for _ in range(3):
        ask(run)
        go_on(run, 40)
    assert [step.split()[1] for step in run.steps()] == ["confirmed", "blocked", "confirmed"]


def test_a_proposal_shows_the_words_outlives_a_restart_and_is_carried_out_once(database):
    run = working(database, mode=Mode.APPROVE)
    number = ask(run)
    go_on(run)
    assert "lead asks to intervene: Try the other flag" in run.notices[0].text
    with pytest.raises(FleetwardError, match=f"request {number} to intervene it is still open"):
        ask(run)
    run.restart()
    go_on(run)
    run.supervisor.answer(number, approved=True)
    go_on(run, 40)
    assert (run.steps(), run.outcomes()) == (["intervene confirmed"], ["finished"])
    assert len(run.messages) == 1


@pytest.mark.parametrize("ending", ["rejected", "left", "the agent exits"])
def test_a_proposal_does_not_wait_for_ever(database, ending):
    run = working(database, mode=Mode.APPROVE, tick_s=60)
    number = ask(run, Action.TERMINATE)
    go_on(run, 60)
    if ending == "rejected":
        run.supervisor.answer(number, approved=False)
    if ending == "the agent exits":
        run.then(run.scenario.pane("exited", ok=True).wait(90))
    else:
        run.clock.now += 1800 * (ending == "left")
        run.then(run.scenario.work(32 if ending == "left" else 1, after=60))
    assert run.journal.incident(number).closed_at and not run.messages


@pytest.mark.parametrize(("start", "status"), [(30, "confirmed"), (50, "expired")])
def test_a_request_waits_one_tick_for_an_instance_that_is_not_seen_yet(database, start, status):
    run = working(database, in_pane(start=start))
    ask(run)
    run.play()
    assert run.steps() == [f"intervene {status}"]


def test_a_person_is_told_why_an_agent_was_terminated(database):
    run = working(database)
    ask(run, Action.TERMINATE, "It deletes the tests")
    go_on(run)
    assert run.messages == [None] and "It deletes the tests" in run.notices[0].text


def test_a_secret_in_a_request_reaches_neither_a_notice_nor_the_agent(database):
    run = working(database, mode=Mode.APPROVE)
    number = ask(run, text="Log in with password=hunter2 \udc80")
    go_on(run)
    run.supervisor.answer(number, approved=True)
    go_on(run)
    for told in (run.notices[0].text, run.messages[0]):
        assert "Log in with password=[redacted] ?" in told


def test_an_interrupt_is_only_a_message_if_the_turn_has_ended(database):
    run = working(database)
    run.scenario.pane("at_prompt")
    run.limit(safe_now=frozenset({Action.INTERVENE}))
    ask(run, Action.INTERRUPT)
    run.then(run.scenario.wait(40))
    assert run.steps() == ["intervene confirmed"]


@pytest.mark.parametrize(
    ("action", "text"),
    [(Action.RESTART, "x"), (Action.INTERVENE, " \n"), (Action.INTERVENE, "x" * 601)],
)
def test_a_request_that_cannot_be_met_is_refused_and_leaves_nothing(database, action, text):
    run = working(database)
    with pytest.raises(FleetwardError):
        ask(run, action, text)
    run.supervisor.settle()
    assert run.outcomes() == []


def with_an_agent(database, **options):
    """A looping instance whose ladder has no step, and the supervisor agent at its prompt."""
    options = {"ladders": {"loop": []}, "cool_down_s": 20, "agent": {"patience_s": 40}} | options
    resting = Scenario(SUPERVISOR_AGENT).pane("at_prompt").wait(3000)
    run = SupervisorHarness(database, in_pane().work(), resting, tick_s=20, **options)
    run.agent_is_on_duty = True
    return run


def loop_until(run, word):
    run.play_until(lambda: word in " ".join(run.steps()), lambda: run.scenario.repeat(4, after=5))


def test_what_the_ladder_could_not_mend_goes_to_the_agent_and_no_person_is_called(database):
    run = with_an_agent(database, ladders=ONE_STEP, agent={"patience_s": 60})
    loop_until(run, "consult confirmed")
    assert run.decisions()[1].instance == SUPERVISOR_AGENT and "Incident 1" in run.messages[1]
    ask(run, Action.INTERRUPT)
    run.then(run.scenario.repeat(4, after=5))
    go_on(run, 40)
    assert run.steps() == ["interrupt confirmed", "consult confirmed", "interrupt confirmed"]
    assert (run.outcomes(), run.notices) == (["resolved", "finished"], [])
    assert [decision.worked for decision in run.decisions()[:2]] == [False, True]


def test_the_agent_has_a_budget_though_the_ladder_has_spent_all_of_its_own(database):
    run = with_an_agent(database, ladders=ONE_STEP, budget=1, agent={"patience_s": 600})
    loop_until(run, "consult confirmed")
    for _ in range(2):
        ask(run)
        run.then(run.scenario.repeat(8, after=5))
    assert run.steps()[2:] == ["intervene confirmed", "intervene blocked budget"]


def test_a_person_is_called_when_its_time_is_up_even_across_a_restart(database):
    run = with_an_agent(database, ladders=ONE_STEP, budget=0)
    loop_until(run, "consult confirmed")
    run.restart()
    loop_until(run, "escalate")
    _, consulted, escalated = run.decisions()
    assert escalated.created_at - consulted.acted_at == 40
    assert "budget" in escalated.rationale and "not mended it in 40 s" in escalated.rationale


@pytest.mark.parametrize(
    ("mishap", "told"),
    [
        (lambda run: setattr(run, "agent_is_on_duty", False), "agent has stopped"),
        (lambda run: run.limit(safe_now=frozenset()), "was not told, as it is in mid-turn, or"),
        (lambda run: setattr(run, "status", DecisionStatus.UNCONFIRMED), "may not have been told"),
        (lambda run: run.supervisor.escalate(1, "It needs a key"), "It needs a key"),
    ],
)
def test_a_person_is_called_when_the_agent_cannot_help(database, mishap, told):
    run = with_an_agent(database)
    loop_until(run, "consult")
    mishap(run)
    loop_until(run, "escalate")
    run.then(run.scenario.repeat(4, after=5))
    [notice] = run.notices
    assert told in notice.text
    with pytest.raises(FleetwardError, match="called already"):
        run.supervisor.escalate(1, "Again")


def test_an_agent_that_only_stops_working_is_not_forgotten(database):
    run = with_an_agent(database)
    loop_until(run, "consult confirmed")
    run.then(run.scenario.pane("at_prompt").wait(60))
    assert run.outcomes() == ["finished"] and "stopped working" in run.notices[0].text


def test_questions_and_observed_troubles_go_straight_to_a_person(database):
    run = with_an_agent(database, ladders=ONE_STEP, mode=Mode.OBSERVE)
    loop_until(run, "escalate")
    run.then(run.scenario.work(5).pane("dialog").wait(60))
    assert run.steps() == ["interrupt observed mode", "escalate sent", "escalate sent"]
