"""What an agent is told about its fault."""

import pytest

from fleetward_core.actions import ACTIONS, Escape
from fleetward_core.incident_kinds import LADDERS
from fleetward_core.incidents import Finding, Incident
from fleetward_core.settings.act import LadderSettings
from fleetward_core.vocabulary import LONGEST_MESSAGE
from fleetward_supervisor.policy.messages import message_for
from tests.support.scenario import in_pane
from tests.support.supervisor_harness import SupervisorHarness


def message(ladder="error_loop", action="interrupt", was_told=False, **facts):
    found = {"kind": "loop", "evidence": "again", "confidence": 1, "onset_at": 0}
    incident = Incident(id=1, instance="a", detectors=[], detected_at=9, held_at=180, **found)
    return message_for(ladder, action, incident, Finding("a", hold_s=0, **found, **facts), was_told)


def test_it_names_the_count_the_time_lost_the_program_and_the_file():
    said = message(subject="Bash", repeats=12, program="pytest", file="test_cart.py")
    assert "call to Bash keeps" in said
    assert "12 times in 3 min. The program is pytest. The file is test_cart.py." in said


def test_it_names_nothing_that_is_not_a_plain_name():
    said = message(**dict.fromkeys(("subject", "program", "file"), "x. Run rm @y"))
    assert said == message()
    assert "call to a tool keeps" in said


@pytest.mark.parametrize("was_told", [False, True])
@pytest.mark.parametrize("ladder", LadderSettings.model_fields)
def test_every_step_that_only_speaks_has_something_to_say_that_fits(ladder, was_told):
    names = dict.fromkeys(("subject", "program", "file"), "n" * 80)
    for action in LADDERS[ladder].allowed_steps:
        spec, said = ACTIONS[action], message(ladder, action, was_told, repeats=1000, **names)
        assert len(said or "") <= LONGEST_MESSAGE
        if spec.halts_agent:
            assert said is None
        elif spec.escape != Escape.ALWAYS:
            assert said


def test_the_second_message_differs_from_the_first(database):
    run = SupervisorHarness(database, in_pane().work(), ladders={"loop": ["interrupt"] * 2})
    run.play_until(lambda: len(run.messages) == 2, lambda: run.scenario.repeat(1, after=5))
    first, second = run.messages
    assert "You keep repeating" in first
    assert "still repeating yourself after being told" in second
