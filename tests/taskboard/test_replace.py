"""`tasks replace` is recorded, meets the guards, and is done at once or not at all."""

from dataclasses import replace

import pytest

from fleetward_core.errors import FleetwardError
from fleetward_core.vocabulary import DecisionStatus
from fleetward_store.journal import Journal
from tests.support.project import entry
from tests.support.supervisor_harness import OPEN

TASK = entry("a", "in_progress", assigned_agent="dev-1")


def opened(harness, activity="at_prompt", **options):
    harness.agent("dev-1", activity)
    harness.open(TASK, clone=True, **options).tick()
    harness.agents["dev-1"].wait(1).pane(activity)
    return harness.tick(30)


def test_the_command_is_its_own_approval_and_is_recorded_without_a_notice(harness):
    opened(harness, mode="approve", act={"budget": 0})
    assert harness.replace("dev-1") == "dev-1 was stopped; dev-2 was started, and given a"
    assert harness.steps() == ["replace terminate confirmed"]
    assert (harness.outcomes(), harness.notices) == ([("request", "finished")], [])


def test_it_is_refused_at_a_dialog(harness):
    opened(harness, "dialog")
    with pytest.raises(FleetwardError, match="dev-1 was not stopped: it waits for a person's"):
        harness.replace("dev-1")
    assert (harness.told, harness.spawned, harness.task("a").holder) == ([], [], "dev-1")


def test_it_is_refused_while_a_person_types(harness, monkeypatch):
    opened(harness)
    monkeypatch.setattr(harness, "capabilities", lambda _: replace(OPEN, person_typing=True))
    with pytest.raises(FleetwardError, match="a person is typing"):
        harness.replace("dev-1")


def test_what_a_pause_refused_is_not_done_when_the_pause_ends(harness):
    opened(harness).supervisor.overrides.set_paused("dev-1", True)
    with pytest.raises(FleetwardError, match="dev-1 was not stopped: acting is paused"):
        harness.replace("dev-1")
    harness.supervisor.overrides.set_paused("dev-1", False)
    assert (harness.tick(5).steps(), harness.told) == (["replace terminate refused"], [])


def test_what_the_pane_refused_is_not_tried_again(harness):
    opened(harness).status = DecisionStatus.REFUSED
    with pytest.raises(FleetwardError, match="dev-1 was not stopped"):
        harness.replace("dev-1")
    harness.status = DecisionStatus.CONFIRMED
    assert (harness.tick(5).steps(), len(harness.told)) == (["replace terminate refused"], 1)


def test_what_could_not_be_stored_is_never_done(harness, monkeypatch):
    opened(harness)
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "save", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            harness.replace("dev-1")
    assert (harness.tick(5).steps(), harness.told) == (["replace terminate refused"], [])


def test_an_agent_that_has_exited_needs_no_pane(harness, monkeypatch):
    opened(harness).agents["dev-1"].pane("exited")
    harness.tick(1)
    monkeypatch.setattr(harness, "capabilities", lambda _: replace(OPEN, has_pane=False))
    assert harness.replace("dev-1") == "dev-1 was stopped; dev-2 was started, and given a"
    assert [told[:2] for told in harness.told] == [("dev-2", "greet")]


def test_a_new_agent_that_does_not_start_leaves_the_task_ready(harness, monkeypatch):
    def fail(*_):
        raise FleetwardError("tmux is gone")

    opened(harness)
    monkeypatch.setattr(harness, "start", fail)
    with pytest.raises(FleetwardError, match="dev-1 was stopped, but tmux is gone"):
        harness.replace("dev-1")
    assert (harness.steps(), harness.statuses()) == (
        ["replace terminate unconfirmed"],
        {"a": "ready"},
    )
