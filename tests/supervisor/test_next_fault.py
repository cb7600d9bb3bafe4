"""An open incident hides no later fault of the same agent."""

import pytest

from fleetward_core.events import EventKind
from fleetward_core.vocabulary import Mode
from tests.support.scenario import in_pane
from tests.support.supervisor_harness import SupervisorHarness

FAULTS = {
    "loop": lambda scenario: scenario.repeat(10),
    "stuck": lambda scenario: scenario.wait(110),
}


def test_a_hang_after_an_escalated_loop_gets_its_own_incident_and_notice(database):
    run = SupervisorHarness(
        database, in_pane().work().repeat(20), mode=Mode.OBSERVE, tick_s=15
    ).play()
    run.then(run.scenario.pane("at_prompt").wait(3).pane("working").prompt().wait(120))
    told = [(notice.type, notice.kind) for notice in run.notices]
    assert told == [("escalation", "loop"), ("ended", "loop"), ("escalation", "stuck")]
    assert (run.outcomes(), run.states()) == (["finished", None], {"agent": "stuck"})


@pytest.mark.parametrize(
    ("first", "second"), [("loop", "loop"), ("stuck", "stuck"), ("stuck", "loop")]
)
def test_a_fault_in_a_persons_next_turn_is_a_new_one(first, second):
    scenario = FAULTS[first](in_pane().work()).pane("at_prompt").wait(1).pane("working").prompt()
    assert FAULTS[second](scenario).kinds() == [first, second]


@pytest.mark.parametrize("first", FAULTS)
@pytest.mark.parametrize("late_s", [1, 6, 12])
def test_a_prompt_that_is_reported_late_still_begins_a_new_fault(first, late_s):
    """The pane is at its prompt too briefly to be seen, so only telemetry shows the new turn."""
    scenario = FAULTS[first](in_pane().work()).wait(10).prompt()
    scenario.events[-1].received_at += late_s
    assert scenario.events[-1].kind == EventKind.PROMPT
    assert scenario.wait(130).kinds() == [first, "stuck"]


def test_a_fault_that_is_back_after_our_remedy_is_the_same_one():
    scenario = in_pane().work().wait(110).add(EventKind.DELIVERY, name="interrupt stuck")
    assert scenario.pane("at_prompt").wait(1).pane("working").wait(220).kinds() == ["stuck"]


@pytest.mark.parametrize(("works_between", "second"), [(False, "rm b"), (True, "rm a")])
def test_a_second_dialog_gets_its_own_notice(database, works_between, second):
    run = SupervisorHarness(
        database, in_pane().work().pane("dialog", detail="rm a").wait(30), tick_s=15
    )
    if works_between:
        run.scenario.pane("working").wait(1)
    run.then(run.scenario.pane("dialog", detail=second).wait(45))
    asked = [notice.text for notice in run.notices if notice.type == "escalation"]
    assert len(asked) == 2 and "rm a" in asked[0] and second in asked[1]
    assert run.outcomes() == ["finished", None]


def test_a_dialog_that_could_not_be_read_for_a_moment_is_the_same_one():
    scenario = in_pane().work().pane("dialog", detail="rm a").wait(30).pane("unknown").wait(6)
    assert scenario.pane("dialog", detail="rm a").wait(30).kinds() == ["needs_input"]


def test_a_crash_after_a_persons_restart_is_a_new_one():
    scenario = in_pane().work().pane("exited", ok=False).wait(20).pane("starting").wait(6)
    assert scenario.pane("exited", ok=False).wait(20).kinds() == ["crashed", "crashed"]
