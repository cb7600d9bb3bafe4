"""Turns that end on an error, and loops that need no tool call."""

import pytest

from fleetward_collector.clients.claude.conventions import CONVENTIONS
from fleetward_collector.dialects import turns
from fleetward_core.events import EventKind, Phase
from tests.support.scenario import Scenario, in_pane, incidents_of


def failing_with(error, status=None):
    scenario = Scenario().prompt().work().wait(1)
    scenario.add(EventKind.MODEL_CALL, ok=False, status_code=status, phase=Phase.UNKNOWN)
    return scenario.add(**turns.failed(error, status))


def detectors(scenario):
    return [incident.detectors for incident in scenario.wait(10).incidents()]


@pytest.mark.parametrize(
    ("error", "status", "detector"),
    [
        ("Prompt is too long", None, "full_context"),
        ("Context limit reached · /compact or /clear to continue", None, "full_context"),
        ("This model's maximum context length is 128000 tokens", 400, "full_context"),
        ("Your input exceeds the context window of this model", 429, "full_context"),
        ("The input token count (1200000) exceeds the maximum", 400, "full_context"),
        ("Autocompact is thrashing: the context refilled to the limit", None, "refused_turn"),
        ("Credit balance is too low", None, "refused_turn"),
        ("You exceeded your current quota: insufficient_quota", 429, "refused_turn"),
        (
            "You've hit your usage limit. Buy more credits or try again at 5 PM",
            None,
            "rate_limited",
        ),
        ("Overloaded", 529, "lost_turn"),
        ("context deadline exceeded", None, "lost_turn"),
        ("Something that no client has said before", None, "lost_turn"),
    ],
)
def test_the_error_that_ends_a_turn_is_named_with_no_pane(error, status, detector):
    assert detectors(failing_with(error, status).wait(600)) == [[detector]]


def test_a_missing_login_is_named_when_the_errors_text_is_not_stored():
    ending = turns.failed("Not logged in. Please run /login") | {"detail": "hash:0123456789abcdef"}
    assert detectors(Scenario().prompt().work().wait(1).add(**ending)) == [["refused_turn"]]


def test_an_error_is_over_once_the_agent_goes_on():
    scenario = failing_with("Overloaded", 529).wait(60).prompt().work().say("Done.").wait(600)
    assert [incident.outcome for incident in scenario.incidents()] == ["resolved"]


def test_an_answer_about_a_full_context_is_no_error():
    assert detectors(Scenario().prompt().work().say("The prompt is too long.").wait(600)) == []


def test_a_compaction_ends_a_full_context_unless_it_fails():
    for ok, outcome in ((True, "finished"), (False, None)):
        scenario = failing_with("Prompt is too long").wait(60).add(EventKind.COMPACTION, ok=ok)
        assert [incident.outcome for incident in scenario.wait(60).incidents()] == [outcome]


def test_full_contexts_are_no_outage():
    scenarios = [
        in_pane(instance=name).work().pane("at_prompt", detail="Full", status_code=413).wait(30)
        for name in "abcd"
    ]
    assert [incident.detectors for incident in incidents_of(scenarios)] == 4 * [["full_context"]]


def test_the_same_answer_to_a_hook_again_and_again_is_a_loop():
    assert detectors(Scenario().prompt().work().sent_back(4)) == []
    assert detectors(Scenario().prompt().work().sent_back(5)) == [["answer_loop"]]


def test_an_answer_that_changes_a_word_is_still_the_same():
    scenario = Scenario().prompt().work()
    for word in ("now", "indeed", "truly", "really", "surely"):
        scenario.sent_back(
            1, f"The export job is written and all of its tests pass, so it is done {word}"
        )
    assert detectors(scenario) == [["answer_loop"]]


def test_the_same_answer_is_no_loop_after_a_person_a_schedule_news_or_new_work():
    asked, notified, working = (Scenario().prompt() for _ in range(3))
    for _ in range(8):
        asked.say("Nothing to do.").wait(2).prompt()
        notified.say("Noted.").add(**CONVENTIONS.prompt("<task-notification>"), phase=Phase.MODEL)
        working.work(1).sent_back(1)
    scheduled = Scenario().prompt().sent_back(8, "Nothing to do.", rest=55)
    assert [detectors(each) for each in (asked, notified, working, scheduled)] == 4 * [[]]


def test_compactions_are_a_loop_only_with_no_new_work_between():
    thrashing, working = Scenario().prompt().work(), Scenario().prompt()
    for _ in range(4):
        thrashing.call("cat huge.log", "the same text").wait(60).add(EventKind.COMPACTION, ok=True)
        working.work().wait(60).add(EventKind.COMPACTION, ok=True)
    assert (detectors(thrashing), detectors(working)) == ([["compaction_loop"]], [])


def test_the_start_of_a_run_is_no_progress():
    scenario = in_pane().work().wait(90).add(EventKind.RUN_STARTED).wait(20)
    assert scenario.kinds() == ["stuck"]


def test_an_error_that_is_reported_late_does_not_outlast_the_next_turn():
    scenario = Scenario().prompt().work().wait(1)
    failed_at = scenario.now
    scenario.wait(2).prompt().say("Done.").add(**turns.failed("Overloaded"), occurred_at=failed_at)
    assert detectors(scenario) == []
