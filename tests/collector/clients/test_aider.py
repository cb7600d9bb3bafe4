"""Aider's chat history, its scrolling prompt, and the command that resumes it."""

import gzip
import os
import re
import subprocess
import sys
import time
from subprocess import PIPE

import psutil
import pytest

from fleetward_collector.clients import profile_named
from fleetward_collector.clients.aider.locator import AiderLocator
from fleetward_collector.clients.aider.transcript import AiderTranscript
from fleetward_collector.transcripts.tail import TranscriptTail
from fleetward_terminal.capture import Capture
from fleetward_terminal.invocation import Invocation
from fleetward_terminal.screen import read_screen
from tests.support import FIXTURES


def sessions(name):
    """The recorded sessions, as if each had begun just now."""
    text = gzip.decompress((FIXTURES / f"transcripts/{name}.md.gz").read_bytes()).decode()
    heading = time.strftime("\n# aider chat started at %Y-%m-%d %H:%M:%S")
    return [heading + part for part in re.split(r"\n# aider chat started at .*", text)[1:]]


@pytest.fixture
def file(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "src").mkdir()
    monkeypatch.chdir(tmp_path / "src")
    return tmp_path.resolve() / ".aider.chat.history.md"


def append(file, text):
    with file.open("a") as stream:
        stream.write(text)


def conversation():
    return AiderLocator(psutil.Process()).own_conversation()


def steps_of(file, name):
    append(file, sessions(name)[0])
    tail = TranscriptTail(file, AiderTranscript, conversation())
    return tail.steps(0) + tail.steps(0)


def test_failed_edits_tests_and_lints_are_failures_and_a_command_has_no_known_outcome(file):
    steps = steps_of(file, "aider")
    assert [(step.tool, step.ok) for step in steps if step.kind == "tool_call"] == [
        *(("edit", True), ("test", False), ("edit", False), ("edit", False)),
        *(("edit", True), ("lint", False), ("shell", None)),
    ]
    turns = [step.message for step in steps if step.kind in ("prompt", "turn_ended")]
    assert turns[:3] == [
        "Mend the total",
        "I cannot find it. Which file holds the total?",
        "It is in notes",
    ]
    assert len(turns) == 4
    calls = [step for step in steps if step.kind == "model_call"]
    assert sum(step.input_tokens for step in calls) == 16_200
    assert (calls[0].model, calls[0].output_tokens, calls[0].cost_usd) == (
        "openai/mock",
        30,
        "0.0065",
    )
    assert [step.at for step in steps] == sorted({step.at for step in steps})


def test_an_interrupt_or_a_lasting_error_ends_the_turn(file):
    steps = steps_of(file, "aider-errors")
    ends = [(step.ok, step.status_code) for step in steps if step.kind == "turn_ended"]
    assert ends == [*2 * [(True, None)], *3 * [(None, None)], (False, 401), (True, None)]
    assert [step.status_code for step in steps if step.ok is False][:3] == 3 * [429]


def test_a_restored_session_continues_the_conversation_and_repeats_no_step(file):
    first, restored = sessions("aider")
    append(file, re.sub(r"started at \d{4}", "started at 2020", first) + restored)
    continued = conversation()
    tail = TranscriptTail(file, AiderTranscript, continued)
    assert [step.message for step in tail.steps(0) if step.kind == "prompt"] == ["Go on"]
    file.write_text(re.sub(r"started at \d{4}", "started at 2020", first))
    locator = AiderLocator(psutil.Process())
    locator.started_at = 0
    assert locator.own_conversation() == continued is not None


def test_steps_from_before_the_daemon_are_left_out_as_they_have_no_time(file):
    append(file, sessions("aider")[0])
    os.utime(file, (time.time() + 600,) * 2)
    tail = TranscriptTail(file, AiderTranscript, conversation())
    assert tail.steps(0) == []
    append(file, "\n#### Two  \n#### lines  \n")
    assert [step.message for step in tail.steps(0)] == ["Two\nlines"]


def test_two_sessions_that_share_the_file_get_no_conversation(file):
    append(file, 2 * sessions("aider")[0])
    assert conversation() is None


@pytest.mark.integration
def test_a_session_gets_no_conversation_while_an_earlier_one_writes_to_its_file(file):
    (program := file.with_name("aider")).write_text("print(flush=True); input()")
    append(file, sessions("aider")[0])
    with subprocess.Popen([sys.executable, program], stdin=PIPE, stdout=PIPE) as earlier:
        earlier.stdout.readline()
        locator = AiderLocator(psutil.Process())
        assert locator.own_conversation() is None
        earlier.communicate(b"\n")
    assert locator.own_conversation() and locator.can_resume(file)


def read(name, cursor):
    text = (FIXTURES / f"screens/aider/{name}.ansi").read_text()
    return read_screen(Capture(text, cursor=cursor), profile_named("aider"))


def test_the_cursor_tells_a_draft_from_a_line_that_was_sent():
    assert read("completing", (13, 13)).draft == "look at not"
    assert read("wrapped", (21, 10)).draft.endswith("columns of this pane. Go on.")
    assert read("idle_typing", (0, 10)).activity == "working"
    assert read("idle", (3, 9)).draft == ""
    assert "ls · Run shell command?" in read("permission", (55, 22)).detail


def test_it_is_resumed_with_its_files():
    arguments = ["--model", "sonnet", "--no-auto-commits", "a.py", "--read", "b.md", "c.py"]
    started = Invocation(["aider"], arguments, "/", {}, profile_named("aider").resume)
    assert started.resuming("id").arguments == ["--restore-chat-history", *arguments]
