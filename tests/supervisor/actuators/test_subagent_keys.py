"""A sub-agent is stopped from the client's list only if its row is certain."""

import time
from types import SimpleNamespace

import pytest

from fleetward_core.vocabulary import Action
from fleetward_store.writer import Writer
from fleetward_supervisor.actuators.panes import PaneActuator
from tests.collector.transcripts.test_following import Fleet
from tests.support.fake_client import FakeClient

DOWN, UP, ESCAPE = "\x1b[B", "\x1b[A", "\x1b"


class Parent:
    def __init__(self, tmux, fleet, ages, *quirks):
        now = time.time()
        starts = [f"subagent={now - age}" for age in ages]
        self.client = FakeClient(tmux, "idle", *starts, *quirks)
        fleet.watcher.poll(time.time())
        [self.tracker] = fleet.watcher.trackers()
        self.tracker.subagents = {f"talk/{age}": now - age for age in ages}
        self.actuator = PaneActuator(tmux, fleet.watcher, None, 0)

    def capabilities(self):
        return self.actuator.capabilities(self.tracker.instance)

    def send(self, action=Action.STOP_SUBAGENT, run="talk", message=None):
        parent_run = "talk" if "/" in run else None
        fields = {"run": run, "parent_run": parent_run, "message": message, "question": None}
        decision = SimpleNamespace(instance=self.tracker.instance, action=action, **fields)
        return self.actuator.carry_out(decision).status


@pytest.fixture
def parent(tmux, database):
    with Writer(database) as writer:
        yield lambda *arguments: Parent(tmux, Fleet(tmux, database, writer), *arguments)


@pytest.mark.integration
def test_only_the_row_of_its_age_is_stopped_and_the_focus_is_given_back(parent):
    agent = parent([300, 100, 20])
    assert agent.send(run="talk/100") == "confirmed"
    assert agent.client.keys() == 3 * DOWN + "x" + 3 * UP


@pytest.mark.integration
def test_a_subagent_that_started_with_a_sibling_is_left_to_its_parent(parent):
    agent = parent([300, 101, 100])
    assert agent.capabilities().listed_subagents == {"talk/300"}
    assert (agent.send(run="talk/100"), agent.client.keys()) == ("refused", "")
    assert agent.capabilities().safe_now == {"intervene", "tell_parent", "stop_subagent"}
    assert agent.send(Action.TELL_PARENT, "talk/100", "[fleetward] Stop it") == "confirmed"
    assert agent.client.keys() == "\x1b[200~[fleetward] Stop it\x1b[201~\r"


@pytest.mark.integration
@pytest.mark.parametrize(
    ("quirk", "status", "keys"), [("draft", "refused", ""), ("dialog_on_down", "unconfirmed", DOWN)]
)
def test_a_draft_or_a_dialog_gets_no_further_key(parent, quirk, status, keys):
    agent = parent([100], quirk)
    assert (agent.send(run="talk/100"), agent.client.keys()) == (status, keys)


@pytest.mark.integration
def test_for_the_parent_all_are_stopped_and_so_is_the_turn_that_their_end_starts(parent):
    agent = parent([100, 100], "turn_after_stop")
    assert agent.send() == "confirmed"
    assert agent.client.keys() == 2 * DOWN + "x" + DOWN + "x" + 3 * UP + ESCAPE
