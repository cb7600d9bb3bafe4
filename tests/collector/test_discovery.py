"""Finding agents outside the panes by their transcripts, with real files, processes and store."""

import gzip
import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from uuid import uuid4

import pytest

from fleetward_collector.discovery import folders
from fleetward_collector.discovery.sessions import Discovery
from fleetward_collector.discovery.writers import QUIET_S
from fleetward_collector.ingest import Ingest
from fleetward_collector.panes.exporter import PaneExporter
from fleetward_collector.panes.watcher import PaneWatcher
from fleetward_collector.transcripts.finder import TranscriptFinder
from fleetward_collector.transcripts.follower import TranscriptFollower
from fleetward_core.binding import Binder
from fleetward_core.home import EXEC_HOME_VARIABLE
from fleetward_core.settings import Settings
from fleetward_store.writer import Writer
from tests.support import FIXTURES, wait_until
from tests.support.fake_client import FakeClient
from tests.support.fake_transcript import ClaudeTranscript

pytestmark = pytest.mark.integration


class Machine:
    """A daemon's sources, on a clock that each poll moves on."""

    def __init__(self, tmux, database, stack):
        self.tmux, self.database, self.stack = tmux, database, stack
        self.folder, self.now = tmux.socket.parent.resolve(), time.time()
        self.writer = stack.enter_context(Writer(database))
        self.start()

    def start(self, **given):
        settings, saved = Settings(**given), self.folder / "discovered.json"
        ingest = Ingest(self.writer, Binder("secret"), lambda: self.now)
        self.watcher = PaneWatcher(self.tmux, settings, PaneExporter(ingest))
        self.discovery = Discovery(settings, self.watcher.ignores, saved, self.now)
        self.stack.enter_context(closing(self.discovery))
        finder = TranscriptFinder()
        self.follower = TranscriptFollower(ingest, self.watcher.trackers, finder, self.discovery)

    def poll(self, times=5, step_s=2):
        for _ in range(times):
            self.now += step_s
            self.watcher.poll(self.now)
            self.follower.poll(self.now)

    def agent(self):
        """A process that is taken for Claude Code, in no pane."""
        program = self.folder / "outside/claude"
        program.parent.mkdir(exist_ok=True)
        program.write_text("print(flush=True); input()")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen([sys.executable, program], cwd=self.folder, **pipes)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        process.stdout.readline()
        self.now = max(self.now, time.time())
        return process

    def conversation(self, pid=None, age_s=0, prompt="Mend the invoices"):
        transcript = ClaudeTranscript(self.folder, self.folder)
        transcript.prompt(prompt, self.now - age_s)
        transcript.call(at=self.now - age_s)
        os.utime(transcript.file, (self.now - age_s,) * 2)
        if pid:
            transcript.claim(pid)
        return transcript

    def events(self, condition="kind = 'tool_call'"):
        sql = f"SELECT instance, origin FROM events WHERE {condition} ORDER BY seq"
        return [tuple(row.values()) for row in self.database.read(sql).to_pylist()]

    def ended(self):
        return [instance for instance, _ in self.events("phase = 'ended'")]

    def await_write(self, transcript):
        """The system reports a write a moment after it."""
        wait_until(lambda: self.poll(1, 0.2) or transcript.id in self.discovery.sessions)


@pytest.fixture
def machine(tmux, database):
    with ExitStack() as stack:
        yield Machine(tmux, database, stack)


def test_an_agent_is_found_under_its_project_and_ends_with_its_process(machine):
    machine.poll()  # its client has no folder yet
    agent, other = machine.agent(), machine.agent()
    transcript = machine.conversation(agent.pid)
    machine.poll()
    asked = (
        f"kind = 'prompt' AND detail = 'Mend the invoices' AND project = '{machine.folder.name}'"
    )
    assert machine.events(asked) == machine.events() == [(transcript.id, "local")]

    other.kill()
    machine.poll(step_s=QUIET_S)
    assert machine.ended() == []  # so a hang can be reported
    transcript.call(at=machine.now)
    agent.kill()
    agent.wait()
    machine.poll()
    assert (len(machine.events()), machine.ended()) == (2, [transcript.id])
    assert machine.events("ok IS FALSE AND kind != 'tool_call'") == []


def test_history_stays_history_until_a_conversation_is_resumed(machine):
    old, closed = machine.conversation(age_s=90 * 86_400), machine.conversation(age_s=600)
    machine.poll()
    old.file.touch()
    closed.write({"type": "custom-title", "sessionId": closed.id})
    machine.poll(step_s=30)
    assert machine.events("true") == []

    old.call(at=machine.now)
    machine.await_write(old)
    assert machine.events() == [(old.id, "import"), (old.id, "local")]


def test_a_silent_agent_that_was_running_before_the_daemon_is_found_by_its_process(machine):
    agent = machine.agent()
    machine.now += 600
    transcript = machine.conversation(agent.pid, age_s=500)
    machine.poll()
    assert machine.events("origin != 'import' AND phase = 'model'") == [(transcript.id, "local")]


def test_a_conversation_ends_when_its_process_goes_on_to_another(machine):
    agent = machine.agent()
    first = machine.conversation(agent.pid)
    machine.poll()
    second = machine.conversation(agent.pid)
    machine.await_write(second)
    machine.poll()
    assert machine.ended() == [first.id]


def test_an_interrupt_that_leaves_no_record_ends_the_turn(machine):
    agent = machine.agent()
    transcript = machine.conversation()
    transcript.claim(agent.pid, status="busy")
    machine.poll(step_s=10)
    assert machine.events("kind = 'turn_ended'") == []
    transcript.claim(agent.pid, status="idle")
    machine.poll()
    assert machine.events("phase = 'prompt'") == [(transcript.id, "local")]


def test_an_interrupt_is_told_from_an_answer(machine):
    transcript = machine.conversation(machine.agent().pid)
    transcript.answer("Done.", machine.now)
    machine.poll()
    assert machine.events("kind = 'interrupted'") == []
    transcript.prompt("Go on", machine.now)
    transcript.prompt("[Request interrupted by user]", machine.now + 1)
    machine.poll()
    assert machine.events("kind = 'interrupted'") == [(transcript.id, "local")]


@pytest.mark.parametrize(("agents", "killed"), [(0, 0), (2, 1), (2, 0)])
def test_a_silence_that_may_be_a_closed_session_is_no_hang(machine, agents, killed):
    processes = [machine.agent() for _ in range(agents)]
    transcript = machine.conversation()
    machine.poll()
    for process in processes[:killed]:
        process.kill()
        process.wait()
    machine.poll()
    assert machine.ended() == []
    machine.poll(1, QUIET_S)
    assert machine.ended() == ([] if agents and not killed else [transcript.id])


@pytest.mark.parametrize(("is_in_view", "step_s"), [(False, QUIET_S / 2), (True, 1000)])
def test_a_session_stays_open_while_only_its_sub_agent_works(machine, is_in_view, step_s):
    transcript = machine.conversation(machine.agent().pid if is_in_view else None)
    machine.poll()
    subagent = transcript.subagent("a1")
    for _ in range(6):
        subagent.call(at=machine.now + step_s)
        machine.poll(1, step_s)
    assert (len(machine.events()), machine.ended()) == (7, [])
    machine.poll(2, QUIET_S)
    assert machine.ended() == ([] if is_in_view else [transcript.id])


def test_a_forgotten_session_costs_nothing_until_it_goes_on(machine):
    transcript = machine.conversation(machine.agent().pid)
    machine.poll()
    machine.poll(step_s=1000)
    assert (machine.discovery.sessions, machine.ended()) == ({}, [])
    transcript.call(at=machine.now)
    machine.await_write(transcript)
    assert machine.events() == 2 * [(transcript.id, "local")]


def test_a_session_that_closed_while_the_daemon_was_away_is_ended(machine):
    agent = machine.agent()
    transcript = machine.conversation(agent.pid)
    machine.poll()
    agent.kill()
    agent.wait()
    machine.now += 600
    machine.start()
    machine.poll()
    assert (len(machine.events()), machine.ended()) == (1, [transcript.id])


@pytest.mark.parametrize("names_its_conversation", [True, False])
def test_an_agent_in_a_pane_is_one_instance(machine, names_its_conversation):
    pid = FakeClient(machine.tmux).agent.process.pid
    machine.conversation(names_its_conversation and pid, prompt="Tidy the orders module")
    machine.poll(10)
    assert {instance for instance, _ in machine.events("true")} == {
        f"work:main/{machine.folder.name}"
    }
    assert len(machine.events()) == 1


@pytest.mark.parametrize("in_shell", [True, False], ids=["in a shell", "its pane closes"])
@pytest.mark.parametrize("has_answered", [True, False])
def test_a_headless_agent_in_a_pane_has_crashed_only_if_its_turn_was_open(
    machine, in_shell, has_answered
):
    agent = FakeClient(machine.tmux, "idle", "-p", in_shell=in_shell).agent
    machine.now = time.time()
    transcript = machine.conversation()  # neither its screen nor its process names this
    machine.poll(10)
    [tracker] = machine.watcher.trackers()
    assert (tracker.reading.activity, tracker.reading.takes_keys) == ("working", False)
    assert [instance for instance, _ in machine.events()] == [tracker.instance]
    if has_answered:
        transcript.answer("Done.", machine.now)
    agent.process.kill()
    wait_until(lambda: not agent.is_alive())
    wait_until(lambda: machine.poll(1) or machine.events("name = 'exited'"))
    assert machine.events(f"name = 'exited' AND ok = {not has_answered}") == []
    assert machine.events(f"name = 'exited' AND ok = {has_answered}")


@pytest.mark.parametrize("was_paired", [True, False])
def test_a_headless_agent_that_writes_and_exits_between_two_polls_is_one_instance(
    machine, was_paired
):
    agent = FakeClient(machine.tmux, "-p", "Mend the invoices", in_shell=True).agent
    machine.now = time.time()
    machine.watcher.poll(machine.now)
    if was_paired:
        machine.follower.poll(machine.now)
    machine.conversation().answer("Done.", machine.now)
    agent.process.kill()
    wait_until(lambda: not agent.is_alive())
    machine.poll(10)
    assert machine.events() == [(f"work:main/{machine.folder.name}", "bound")]


def test_a_transcript_that_first_appears_as_its_agent_exits_is_read(machine):
    folder, name = machine.folder, str(uuid4())
    (folder / "copilot").write_text("input()")
    session = folder / ".copilot/session-state" / name
    session.mkdir(parents=True)
    machine.tmux.run(["new-session", "-d", f"{sys.executable} {folder}/copilot -p Go; sleep 60"])
    [tracker] = wait_until(lambda: machine.poll(1, 0) or machine.watcher.trackers())
    (session / f"inuse.{tracker.agent.process.pid}.lock").touch()
    wait_until(lambda: machine.poll(1) or tracker.conversation == name)
    recorded = FIXTURES / "transcripts/copilot.jsonl.gz"
    (session / "events.jsonl").write_bytes(gzip.decompress(recorded.read_bytes()))
    tracker.agent.process.kill()
    wait_until(lambda: not tracker.agent.process.is_running())
    machine.poll()
    assert [instance for instance, _ in machine.events()] == 4 * [tracker.instance]


def test_a_client_that_reads_no_keys_is_headless_until_it_does(machine):
    (program := machine.folder / "claude").write_text("input(); import tty; tty.setraw(0); input()")
    machine.tmux.run(["new-session", "-d", f"exec {sys.executable} {program}"])
    [tracker] = wait_until(lambda: machine.poll(1, 0) or machine.watcher.trackers())
    assert tracker.reading.activity == "unknown"
    machine.poll(2, 15)
    assert (tracker.reading.activity, tracker.reading.takes_keys) == ("working", False)
    machine.tmux.press(tracker.pane, "Enter")
    wait_until(lambda: machine.poll(1) or tracker.reading.activity == "unknown")


def test_a_conversation_that_is_resumed_outside_is_no_longer_its_panes(machine):
    in_pane = FakeClient(machine.tmux, in_shell=True).agent
    transcript = machine.conversation(in_pane.process.pid)
    machine.poll()
    in_pane.process.kill()
    wait_until(lambda: not in_pane.is_alive())
    machine.poll()
    transcript.claim(machine.agent().pid)
    transcript.call(at=machine.now)
    machine.await_write(transcript)
    pane = f"work:main/{machine.folder.name}"
    assert machine.events() == [(pane, "bound"), (transcript.id, "local")]


@pytest.mark.parametrize("pattern", ["work:*", "claude:*", "*/{project}"])
def test_an_ignored_agent_is_not_found_by_its_transcript(machine, pattern):
    machine.start(ignore=[pattern.format(project=machine.folder.name)])
    is_pane = pattern == "work:*"
    machine.conversation(
        (FakeClient(machine.tmux).agent.process if is_pane else machine.agent()).pid
    )
    machine.poll(10)
    assert machine.events("true") == []


@pytest.mark.parametrize("in_pane", [True, False])
def test_an_agent_under_exec_is_left_to_it(machine, monkeypatch, in_pane):
    monkeypatch.setenv(EXEC_HOME_VARIABLE, "/its/own/home")
    process = FakeClient(machine.tmux, "-p").agent.process if in_pane else machine.agent()
    machine.now = time.time()
    transcript = machine.conversation(process.pid)
    machine.poll(10)
    process.kill()
    process.wait()
    transcript.answer("Its last words", machine.now)
    machine.poll(10, step_s=10)
    assert machine.events("true") == []


def test_agents_are_still_found_when_the_system_has_no_watches_left(machine, monkeypatch, caplog):
    def refuse(*_, **__):
        raise OSError(28, "inotify watch limit reached")

    monkeypatch.setattr(folders.Observer, "schedule", refuse)
    (Path.home() / ".claude/projects").mkdir(parents=True)
    machine.poll()
    transcript = machine.conversation()
    machine.poll()
    assert machine.events() == [(transcript.id, "local")]
    assert "inotify watch limit reached" in caplog.text
