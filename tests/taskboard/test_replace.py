"""`tasks replace` is recorded, meets the guards, and is done at once or not at all."""

from dataclasses import replace

import pytest

from fleetward_core.errors import FleetwardError
from fleetward_core.vocabulary import DecisionStatus
from fleetward_store.journal import Journal
from tests.support.project import entry
from tests.support.rehearsal import OPEN

TASK = entry("a", "in_progress", assigned_agent="dev-1")


def opened(shop, activity="at_prompt", **options):
    shop.agent("dev-1", activity)
    shop.open(TASK, clone=True, **options).tick()
    shop.agents["dev-1"].wait(1).pane(activity)
    return shop.tick(30)


def test_the_command_is_its_own_approval_and_is_recorded_without_a_notice(shop):
    opened(shop, mode="approve", act={"budget": 0})
    assert shop.replace("dev-1") == "dev-1 was stopped; dev-2 was started, and given a"
    assert shop.steps() == ["replace terminate confirmed"]
    assert (shop.outcomes(), shop.notices) == ([("request", "finished")], [])


def test_it_is_refused_at_a_dialog(shop):
    opened(shop, "dialog")
    with pytest.raises(FleetwardError, match="dev-1 was not stopped: it waits for a person's"):
        shop.replace("dev-1")
    assert (shop.told, shop.hires, shop.task("a").holder) == ([], [], "dev-1")


def test_it_is_refused_while_a_person_types(shop, monkeypatch):
    opened(shop)
    monkeypatch.setattr(shop, "capabilities", lambda _: replace(OPEN, person_typing=True))
    with pytest.raises(FleetwardError, match="a person is typing"):
        shop.replace("dev-1")


def test_what_a_pause_refused_is_not_done_when_the_pause_ends(shop):
    opened(shop).supervisor.overrides.set_paused("dev-1", True)
    with pytest.raises(FleetwardError, match="dev-1 was not stopped: acting is paused"):
        shop.replace("dev-1")
    shop.supervisor.overrides.set_paused("dev-1", False)
    assert (shop.tick(5).steps(), shop.told) == (["replace terminate refused"], [])


def test_what_the_pane_refused_is_not_tried_again(shop):
    opened(shop).status = DecisionStatus.REFUSED
    with pytest.raises(FleetwardError, match="dev-1 was not stopped"):
        shop.replace("dev-1")
    shop.status = DecisionStatus.CONFIRMED
    assert (shop.tick(5).steps(), len(shop.told)) == (["replace terminate refused"], 1)


def test_what_could_not_be_stored_is_never_done(shop, monkeypatch):
    opened(shop)
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "save", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            shop.replace("dev-1")
    assert (shop.tick(5).steps(), shop.told) == (["replace terminate refused"], [])


def test_an_agent_that_has_exited_needs_no_pane(shop, monkeypatch):
    opened(shop).agents["dev-1"].pane("exited")
    shop.tick(1)
    monkeypatch.setattr(shop, "capabilities", lambda _: replace(OPEN, has_pane=False))
    assert shop.replace("dev-1") == "dev-1 was stopped; dev-2 was started, and given a"
    assert [told[:2] for told in shop.told] == [("dev-2", "greet")]


def test_a_new_agent_that_does_not_start_leaves_the_task_ready(shop, monkeypatch):
    def fail(*_):
        raise FleetwardError("tmux is gone")

    opened(shop)
    monkeypatch.setattr(shop, "start", fail)
    with pytest.raises(FleetwardError, match="dev-1 was stopped, but tmux is gone"):
        shop.replace("dev-1")
    assert (shop.steps(), shop.statuses()) == (["replace terminate unconfirmed"], {"a": "ready"})
