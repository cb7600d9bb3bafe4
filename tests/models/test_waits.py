"""How long a silence may last, by what is open and by what the source can tell."""

import pytest

from fleetward_core.events import EventKind, Phase
from fleetward_core.settings import DetectSettings, Settings
from tests.models.test_detection import assessment
from tests.support.scenario import Scenario, in_pane

SUBAGENT = {"run": "main/helper", "parent_run": "main", "subagent": "helper"}
BUILD = {"command": "make", "timeout": 600_000}


def transcript():
    """Its answers are dated, but not its requests."""
    scenario = Scenario().prompt().work()
    for event in scenario.events:
        event.started_at = None
    return scenario


def with_subagent():
    scenario = in_pane(run="main").work().start("Task").wait(1)
    return scenario.add(EventKind.RUN_STARTED, phase=Phase.MODEL, **SUBAGENT)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Edit", {"file_path": "app.py"}),
        ("Read", {"file_path": "/etc/hosts"}),
        ("Consult", {"question": "Which of the two databases do you want me to use here"}),
        ("Bash", {"command": "make"}),
    ],
)
def test_a_call_that_should_have_returned_waits_for_a_person(tool, arguments):
    scenario = transcript().start(tool, arguments).wait(400)
    seen = assessment(scenario)
    assert (seen.state, seen.waiting_for) == ("waiting", f"a person to allow or answer {tool}")
    assert scenario.kinds() == []
    [incident] = scenario.wait(2500).incidents()
    assert (incident.kind, "cannot tell" in incident.evidence) == ("needs_input", True)


def test_a_shell_call_within_its_timeout_waits_for_the_tool():
    assert assessment(transcript().start("Bash", BUILD).wait(500)).waiting_for == "the tool Bash"


def test_a_shell_call_in_a_pane_is_stuck_only_after_its_own_timeout():
    scenario = in_pane().work().start("Bash", BUILD)
    assert scenario.wait(600).kinds() == []
    assert scenario.wait(60).kinds() == ["stuck"]


def test_an_edit_that_is_known_to_run_is_stuck_after_five_minutes():
    [incident] = Scenario().work().start("Edit", ok=True).wait(310).incidents()
    assert (incident.kind, "cannot tell" in incident.evidence) == ("stuck", False)


def test_an_unknown_tool_in_a_transcript_gets_longer_and_the_evidence_says_why():
    scenario = transcript().start("mcp__browser__click")
    assert scenario.wait(700).kinds() == []
    [incident] = scenario.wait(40).incidents()
    assert incident.evidence.endswith("cannot tell a hang from a permission prompt")


def test_a_model_in_a_transcript_may_think_for_ten_minutes():
    assert transcript().wait(600).work().kinds() == []
    [incident] = transcript().wait(740).incidents()
    assert incident.evidence.endswith("cannot tell a hang from a long answer")


def test_finished_spans_allow_for_a_long_answer_at_the_models_usual_speed():
    assert Scenario().work(12, after=1, tokens=100).wait(310).kinds() == ["stuck"]
    slow = Scenario().work(12, after=4, tokens=100)
    assert slow.wait(620).kinds() == []
    assert slow.wait(40).kinds() == ["stuck"]


@pytest.mark.parametrize("sign", [EventKind.HEARTBEAT, EventKind.MODEL_STARTED])
def test_an_instance_that_reports_live_is_stuck_after_five_minutes(sign):
    assert Scenario().add(sign).work(12, after=4).wait(310).kinds() == ["stuck"]


def test_a_subagent_in_a_watched_pane_is_stuck_after_five_minutes():
    scenario = with_subagent().wait(1).add(EventKind.MODEL_CALL, phase="tool", ok=True, **SUBAGENT)
    [incident] = scenario.start("Edit", **SUBAGENT).wait(310).incidents()
    assert (incident.kind, incident.run) == ("stuck", "main/helper")


def test_a_subagents_call_is_not_stuck_at_a_dialog_or_just_after_it():
    scenario = with_subagent().start("Edit", **SUBAGENT).pane("dialog").wait(2000)
    assert scenario.pane("working").wait(60).kinds() == ["needs_input"]


def test_a_transcript_that_was_closed_and_resumed_was_not_stuck():
    assert transcript().wait(2000).prompt().work().kinds() == []
    assert transcript().wait(40_000).work().kinds() == []
    broken_off = transcript().wait(2000).add(EventKind.TURN_ENDED, phase=Phase.PROMPT)
    assert broken_off.wait(5).prompt().kinds() == ["stuck"]


@pytest.mark.parametrize("limit_s", [60, 300])
@pytest.mark.parametrize("for_one", [False, True])
def test_a_limit_that_a_person_has_set_is_not_lengthened(limit_s, for_one):
    settings = Settings(detect=DetectSettings(stuck_s=limit_s))
    if for_one:
        settings = Settings(instances=[{"match": "agent", "detect": {"stuck_s": limit_s}}])
    for scenario in (transcript(), transcript().start("Bash", BUILD), Scenario().work(12, after=4)):
        assert scenario.wait(limit_s + 10).kinds(settings) == ["stuck"]


def test_one_retried_request_among_slower_answers_is_not_degraded():
    scenario = Scenario().work(30, after=2).work(1, after=620).work(6, after=6)
    assert "slow_progress" not in [name for each in scenario.incidents() for name in each.detectors]
