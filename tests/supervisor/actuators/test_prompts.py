"""A message is typed only at a prompt that the screen and the transcript agree on."""

import gzip
import json
import time
from types import SimpleNamespace

import pytest

from fleetward_collector.clients import READERS
from fleetward_collector.transcripts.turn import STILL_S, Turn
from fleetward_core.vocabulary import Action
from fleetward_store.writer import Writer
from fleetward_supervisor.actuators.panes import PaneActuator
from tests.collector.transcripts.test_following import Fleet
from tests.support import FIXTURES
from tests.support.fake_client import FakeClient

GENTLE = {Action.INTERVENE, Action.REASSIGN, Action.REBALANCE, Action.CONSULT, Action.TELL_PARENT}


class Agent:
    def __init__(self, tmux, fleet, *quirks):
        self.fleet, self.fake_client = fleet, FakeClient(tmux, *quirks)
        self.name = fleet.name(self.fake_client)
        self.actuator = PaneActuator(tmux, fleet.watcher, None, 0)

    def safe_now(self):
        self.fleet.poll()
        return self.actuator.capabilities(self.name).safe_now

    def send(self, action):
        fields = {"instance": self.name, "message": "[fleetward] Go on", "question": None}
        step = SimpleNamespace(action=action, **fields)
        return self.actuator.carry_out(step)


@pytest.fixture
def agent(tmux, database):
    with Writer(database) as writer:
        yield lambda *quirks: Agent(tmux, Fleet(tmux, database, writer), *quirks)


@pytest.mark.integration
def test_a_gentle_step_neither_types_into_a_running_turn_nor_interrupts_it(agent):
    working = agent()
    assert Action.INTERRUPT in working.safe_now()
    assert working.safe_now().isdisjoint(GENTLE)
    assert {working.send(action).status for action in GENTLE} == {"refused"}
    assert working.fake_client.keys() == ""


@pytest.mark.integration
def test_a_prompt_is_not_safe_until_the_transcript_has_ended_the_turn(agent):
    idle = agent("idle")
    transcript = idle.fleet.transcript()
    transcript.claim(idle.fake_client.agent.process.pid)
    transcript.message("assistant", [{"type": "tool_use", "id": "1", "name": "Bash", "input": {}}])
    idle.safe_now()
    idle.fleet.ahead_s += 3600
    assert idle.safe_now() == set()
    for action in (Action.INTERVENE, Action.COORDINATE):
        assert "its transcript shows a running turn" in idle.send(action).result
    assert idle.fake_client.keys() == ""

    transcript.prompt("[Request interrupted by user for tool use]")
    assert idle.safe_now() >= GENTLE
    assert idle.send(Action.INTERVENE).status == "confirmed"


@pytest.mark.integration
def test_a_turn_whose_end_is_not_recorded_does_not_block_the_prompt_for_ever(agent):
    idle = agent("idle")
    transcript, pid = (
        idle.fleet.transcript(at=time.time() - 600),
        idle.fake_client.agent.process.pid,
    )
    transcript.claim(pid)
    assert idle.safe_now() >= GENTLE  # that turn was an earlier process's

    transcript.prompt("Escape will take this back")
    assert idle.safe_now() == set()
    transcript.claim(pid, status="idle")
    assert idle.safe_now() >= GENTLE
    transcript.claim(pid, status="busy")
    idle.fleet.ahead_s += STILL_S
    assert idle.safe_now() == set()
    transcript.claim(pid)  # with no status, a still screen has to do
    assert idle.safe_now() >= GENTLE


@pytest.mark.parametrize("client", sorted(READERS.keys() - {"aider"}))  # which has no tools
def test_real_transcripts_are_open_in_each_call_and_closed_before_each_prompt(client, tmp_path):
    lines = gzip.decompress((FIXTURES / f"transcripts/{client}.jsonl.gz").read_bytes()).splitlines()
    reader = READERS[client](tmp_path / "chat.jsonl")
    steps = [step for line in lines for step in reader.read(json.loads(line)) if step.at]
    turn = Turn(end_is_always_recorded=reader.records_every_end)
    seen = set()
    for step in steps:
        is_open = turn.is_open(STILL_S, started_at=0, says_busy=None, drawn_at=0)
        if step.kind in ("prompt", "tool_call"):
            seen.add((step.kind, is_open))
        turn.follow([step], 0)
    assert seen == {("prompt", False), ("tool_call", True)}
    assert turn.end_is_always_recorded == (client in ("codex", "pi"))
