"""Each detector dates an incident from the start of its fault, not from its threshold."""

import pytest

from fleetward_core.events import EventKind, Origin
from fleetward_core.settings import Settings
from tests.support.scenario import START, Scenario, in_pane, incidents_of


def unwatched(scenario, seconds, reading, **fields):
    """The daemon is away, and then reads the pane again."""
    scenario.now += seconds
    return scenario.add(EventKind.BLIND, Origin.SUPERVISOR).wait(0).pane(reading, **fields)


def check(scenario, detector, began_at, within=0.01, others=(), settings=None):
    found = incidents_of([scenario, *others], settings)
    incident = next(each for each in found if detector in each.detectors)
    assert incident.onset_at - START == pytest.approx(began_at - START, abs=within)


BETWEEN_CALLS = {
    "nothing": lambda scenario: None,
    "an approval": lambda scenario: scenario.pane("dialog").wait(2).pane("working"),
    "a report of progress": lambda scenario: scenario.add(EventKind.CHECKPOINT, name="progress"),
    "a gap in watching": lambda scenario: scenario.add(EventKind.BLIND, Origin.SUPERVISOR),
}


@pytest.mark.parametrize("between", BETWEEN_CALLS)
def test_a_loop_begins_with_its_first_call(between):
    scenario = in_pane().work().repeat(1)
    began_at = scenario.now
    for _ in range(5):
        BETWEEN_CALLS[between](scenario)
        scenario.repeat(1, after=13)
    check(scenario.wait(15), "exact_loop", began_at)


def test_a_near_loop_begins_with_its_first_call():
    scenario = in_pane().work()
    began_at = scenario.now + 2
    for number in range(100, 120):
        scenario.call(f"./try --attempt {number}", f"attempt {number}").pane("dialog").pane(
            "working"
        )
    check(scenario, "near_loop", began_at)


def test_a_loop_that_the_client_reports_begins_with_its_first_call():
    scenario = in_pane().work().repeat(3, after=20).pane("dialog").wait(1).pane("working")
    check(scenario.add(EventKind.LOOP_REPORTED).wait(15), "reported_loop", START + 26)


def test_an_error_loop_begins_with_its_first_failure_though_each_call_differs():
    scenario = Scenario().work()
    for word in "abcdefghijkl":
        scenario.call(
            f"make {word}",
            "the compiler that the makefile names is not installed",
            ok=False,
            after=9,
        )
    check(scenario.wait(10), "error_loop", START + 6 + 9)


def test_a_hang_begins_at_the_last_step_though_that_was_no_new_work():
    scenario = in_pane().work().repeat(3, after=20)
    check(scenario.wait(300), "silence", START + 66)


@pytest.mark.parametrize(
    ("detector", "reading", "fields"),
    [
        ("silence", "working", {}),
        ("rate_limited", "retrying", {"status_code": 429}),
    ],
)
def test_a_gap_in_watching_does_not_move_an_onset(detector, reading, fields):
    scenario = in_pane().work().pane(reading, **fields).wait(10)
    check(unwatched(scenario, 2, reading, **fields).wait(400), detector, START + 6)


@pytest.mark.parametrize(
    ("detector", "reading", "fields"),
    [
        ("dialog", "dialog", {}),
        ("crashed", "exited", {"ok": False}),
        ("lost_turn", "at_prompt", {"detail": "API Error: 500", "status_code": 500}),
        ("refused_turn", "at_prompt", {"detail": "Invalid API key", "status_code": 401}),
    ],
)
def test_a_fault_on_the_screen_begins_when_it_is_first_shown(detector, reading, fields):
    scenario = in_pane().work().wait(30).pane(reading, **fields)
    check(scenario.wait(100), detector, START + 36)


def test_a_question_begins_when_it_is_asked():
    scenario = in_pane().work().wait(30).add(EventKind.QUESTION).pane("at_prompt")
    check(scenario.wait(100), "question", START + 36)


def test_a_lost_heartbeat_begins_at_the_last_beat():
    scenario = Scenario().work().wait(30).add(EventKind.HEARTBEAT, amount=10)
    check(scenario.wait(100), "lost_heartbeat", START + 36)


def test_overspending_begins_with_the_call_that_passes_the_limit():
    settings = Settings(detect={"max_cost_usd": 0.045})
    check(Scenario().work(8, after=11), "overspend", START + 55, settings=settings)


def test_waiting_begins_when_there_is_both_rest_and_a_queue():
    scenario = in_pane().work().pane("at_prompt").wait(30).add(EventKind.QUEUE, amount=2)
    check(scenario.wait(900), "waiting", START + 36)


def test_a_deadlock_begins_when_the_ring_closes():
    first = Scenario("a").work().add(EventKind.WAIT, name="b").wait(400)
    second = Scenario("b").work(50).add(EventKind.WAIT, name="a").wait(300)
    check(first, "deadlock", START + 100, others=[second])


def test_a_slow_down_begins_with_the_first_slow_answer():
    scenario = Scenario().work(200, after=4)
    began_at = scenario.now
    scenario.work(25, after=60)
    [incident] = scenario.incidents()
    assert incident.onset_at - START == pytest.approx(began_at - START)
