"""Finding and following transcripts, with real panes, files and a real store."""

import json
import subprocess
import time
from pathlib import Path
from uuid import uuid4

import psutil
import pytest

from fleetward_collector.clients import LOCATORS, READERS
from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp.from_json import decode_json
from fleetward_collector.panes.exporter import PaneExporter
from fleetward_collector.panes.watcher import PaneWatcher
from fleetward_collector.transcripts.finder import TranscriptFinder
from fleetward_collector.transcripts.follower import TranscriptFollower
from fleetward_collector.transcripts.locator import list_files
from fleetward_collector.transcripts.matching import Candidate, UnmatchedPane, match
from fleetward_collector.transcripts.tail import TranscriptTail
from fleetward_core.binding import Binder
from fleetward_core.settings import Settings
from fleetward_store.writer import Writer
from tests.support import otlp, wait_until
from tests.support.fake_client import FakeClient
from tests.support.fake_transcript import ClaudeTranscript, Transcript

ON_SCREEN = "Tidy the orders module"


class Fleet:
    def __init__(self, tmux, database, writer):
        self.database, self.folder, self.ahead_s = database, tmux.socket.parent, 0
        self.ingest = Ingest(writer, Binder("secret"), time.time)
        self.watcher = PaneWatcher(tmux, Settings(), PaneExporter(self.ingest))
        self.follower = TranscriptFollower(self.ingest, self.watcher.trackers, TranscriptFinder())

    def transcript(self, prompt=ON_SCREEN, at=None):
        transcript = ClaudeTranscript(self.folder, self.folder.resolve())
        transcript.prompt(prompt, at)
        return transcript

    def poll(self):
        self.ahead_s += 6
        self.watcher.poll(time.time() + self.ahead_s)
        self.follower.poll(time.time() + self.ahead_s)

    def name(self, fake_client):
        return f"{fake_client.name}:main/{self.folder.name}"

    def conversation(self, fake_client):
        return self.watcher.target(self.name(fake_client)).conversation

    def rows(self, sql):
        return [tuple(row.values()) for row in self.database.read(sql).to_pylist()]

    def calls(self):
        return self.rows(
            "SELECT instance, origin, count(*) FROM events WHERE kind = 'tool_call' "
            "GROUP BY ALL ORDER BY ALL"
        )


@pytest.fixture
def fleet(tmux, database):
    with Writer(database) as writer:
        yield Fleet(tmux, database, writer)


@pytest.mark.integration
def test_history_counts_but_only_new_steps_reach_the_live_loop(tmux, fleet):
    fake_client, transcript = FakeClient(tmux), fleet.transcript("An old task", time.time() - 900)
    transcript.claim(fake_client.agent.process.pid)
    for age_s in range(800, 790, -1):
        transcript.call(at=time.time() - age_s)
    fleet.poll()
    transcript.call()
    transcript.answer("Which branch should I use?")
    fleet.poll()
    fleet.poll()
    name = fleet.name(fake_client)
    assert fleet.calls() == [(name, "bound", 1), (name, "import", 10)]
    assert fleet.rows("SELECT detail FROM events WHERE kind = 'question'") == [
        ("Which branch should I use?",)
    ]
    assert fleet.conversation(fake_client) == transcript.id


@pytest.mark.integration
def test_a_new_conversation_in_the_same_process_is_followed(tmux, fleet):
    fake_client = FakeClient(tmux)
    for _ in range(2):
        transcript = fleet.transcript()
        transcript.claim(fake_client.agent.process.pid)
        transcript.call()
        fleet.poll()
    assert fleet.calls() == [(fleet.name(fake_client), "bound", 2)]
    assert fleet.conversation(fake_client) == transcript.id
    started = fleet.rows("SELECT run FROM events WHERE kind = 'run_started' ORDER BY occurred_at")
    assert started[1:] == [(transcript.id,)]


@pytest.mark.integration
def test_a_subagent_is_followed_on_its_parents_instance(tmux, fleet):
    fake_client, transcript = FakeClient(tmux), fleet.transcript()
    transcript.claim(fake_client.agent.process.pid)
    fleet.poll()
    own = Transcript(transcript.file.with_suffix("") / "subagents/agent-a1.jsonl")
    own.write({"type": "user", "sessionId": transcript.id, "isSidechain": True, "agentId": "a1"})
    fleet.poll()
    assert fleet.rows("SELECT instance, origin, kind, run FROM events WHERE subagent = 'a1'") == [
        (fleet.name(fake_client), "bound", "run_started", f"{transcript.id}/a1")
    ]


@pytest.mark.integration
def test_an_id_that_is_not_one_is_never_used(tmux, fleet):
    fake_client, transcript = FakeClient(tmux), fleet.transcript("Not on the screen")
    transcript.id = "--dangerously-skip-permissions"
    transcript.claim(fake_client.agent.process.pid)
    fleet.poll()
    assert fleet.conversation(fake_client) is None


@pytest.mark.integration
def test_two_agents_in_one_folder_are_ambiguous_until_their_screens_differ(tmux, fleet, caplog):
    fake_clients = [FakeClient(tmux, name=name) for name in "ab"]
    transcripts = [fleet.transcript(), fleet.transcript()]
    fleet.poll()
    fleet.poll()
    assert [fleet.conversation(fake_client) for fake_client in fake_clients] == [None, None]
    assert caplog.text.count("is ambiguous") == 2

    pane, _ = tmux.look(fake_clients[1].id)
    tmux.paste(pane, "Now mend the invoices")
    wait_until(lambda: "invoices" in fake_clients[1].screen())
    tmux.press(pane, "Enter")
    wait_until(lambda: fake_clients[1].screen().count("❯") == 3)
    transcripts[1].prompt("Now mend the invoices")
    fleet.poll()
    assert [fleet.conversation(fake_client) for fake_client in fake_clients] == [
        one.id for one in transcripts
    ]


@pytest.mark.integration
def test_a_transcript_that_the_pane_does_not_show_is_not_its(tmux, fleet):
    fake_client = FakeClient(tmux)
    fleet.transcript("Typed in another terminal").call()
    fleet.poll()
    assert (fleet.conversation(fake_client), fleet.calls()) == (None, [])


@pytest.mark.integration
def test_telemetry_joins_the_pane_whose_conversation_it_names(tmux, fleet):
    fake_client, transcript = FakeClient(tmux), fleet.transcript()

    def export(call):
        told = {"event.name": "tool_result", "session.id": transcript.id, "tool_use_id": call}
        log = {"timeUnixNano": time.time_ns(), "attributes": otlp.attributes(told)}
        source = {"attributes": otlp.attributes({"service.name": "claude-code"})}
        request = {"resourceLogs": [{"resource": source, "scopeLogs": [{"logRecords": [log]}]}]}
        fleet.ingest.submit(decode_json(request).batch).result()

    export("before")
    fleet.poll()
    export("after")
    assert set(fleet.calls()) == {
        (transcript.id, "unbound", 1),
        (fleet.name(fake_client), "bound", 1),
    }
    assert fleet.rows("SELECT instance FROM events WHERE phase = 'ended'") == [(transcript.id,)]


@pytest.mark.integration
def test_an_agents_use_of_the_machine_is_exported(tmux, fleet):
    FakeClient(tmux)
    fleet.poll()
    usage = dict(fleet.rows("SELECT name, value FROM metrics"))
    assert usage["fleetward.pane.memory"] > 1e6
    assert usage.keys() >= {"fleetward.pane.cpu.time", "fleetward.pane.io"}


def test_half_a_line_waits_a_damaged_one_is_named_and_a_new_file_is_read(tmp_path, caplog):
    transcript = ClaudeTranscript(tmp_path)
    transcript.prompt("first")
    first, tail = transcript.file.read_text(), TranscriptTail(transcript.file, READERS["claude"])

    def prompts_after(content):
        transcript.file.write_text(content)
        return [step.message for step in tail.steps(0)]

    assert prompts_after(first[:30]) == []
    assert prompts_after(first) == ["first"]
    assert prompts_after(f"{first}{{oops\n{first.replace('first', 'second')}") == ["second"]
    assert f"{transcript.file}:2 is left out" in caplog.text
    assert prompts_after(first.replace("first", "rotated") * 4) == ["rotated"] * 4


def test_a_chat_that_is_written_anew_each_time_gives_each_message_once(tmp_path):
    file, messages = tmp_path / "session.json", []
    tail = TranscriptTail(file, READERS["gemini"])
    for said in ("one", "two"):
        messages.append({"id": said, "type": "user", "content": said, "timestamp": time.time()})
        file.write_text(json.dumps({"sessionId": "s", "projectHash": "p", "messages": messages}))
        assert [step.message for step in tail.steps(0)] == [said]


@pytest.mark.parametrize(
    ("starts", "screens", "settled"),
    [
        ((0, 0), ("", ""), False),
        ((0, 20), ("", ""), True),  # the first conversation is older than the second process
        ((0, 0), ("pytesttestsorders", "pytesttestsbilling"), True),
    ],
)
def test_agents_with_one_prompt_are_told_apart_only_by_evidence(starts, screens, settled):
    candidates = [
        Candidate(Path("a"), began_at=10, prompts=["go"], phrases=["pytesttestsorders"]),
        Candidate(Path("b"), began_at=30, prompts=["go"], phrases=["pytesttestsbilling"]),
    ]
    panes = zip("ab", starts, screens, strict=True)
    verdicts = match(
        [UnmatchedPane(name, at, ["go"], screen, candidates) for name, at, screen in panes]
    )
    assert [verdicts["a"], verdicts["b"]] == (candidates if settled else [candidates] * 2)


@pytest.mark.integration
def test_codex_is_known_by_the_rollout_that_it_holds_open(home):
    rollouts = []
    for source in ("cli", {"subagent": "review"}):
        session = {"id": str(uuid4()), "cwd": str(Path.cwd()), "source": source}
        file = home.path.parent / f".codex/sessions/2026/01/31/rollout-{session['id']}.jsonl"
        Transcript(file).write({"type": "session_meta", "payload": session})
        rollouts.append((session["id"], file))
    (conversation, own), (_, helpers) = rollouts
    with own.open() as first, helpers.open("a") as second:
        holder = subprocess.Popen(["sleep", "60"], stdin=first, stdout=second)
    with holder:
        try:
            locator = LOCATORS["codex"](psutil.Process(holder.pid))
            assert locator.own_conversation() == conversation
            assert (
                list(locator.files_here(list_files))
                == list(locator.files_of(conversation))
                == [own]
            )
        finally:
            holder.kill()


def test_a_gemini_chat_that_has_lost_its_heading_cannot_be_resumed(tmp_path):
    locator, chat = LOCATORS["gemini"](psutil.Process()), tmp_path / "session.jsonl"
    assert not locator.can_resume(chat)
    chat.write_text('{"id": "1", "type": "user", "content": "Go"}\n')
    assert not locator.can_resume(chat)
    chat.write_text('{"sessionId": "a", "projectHash": "b"}\n')
    assert locator.can_resume(chat)
