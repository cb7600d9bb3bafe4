import json
import os
import socket
import subprocess
import sys
import time

import pytest

from fleetward.hook import home_folder
from fleetward_collector.clients.gemini.transcript import unwrapped
from fleetward_collector.hooks import parse_hook
from fleetward_core.home import DaemonAddress, Home
from tests.support import wait_until
from tests.support.daemon import fleetward, in_process, rows
from tests.support.fake_transcript import ClaudeTranscript

CALL = {
    "hook_event_name": "PostToolUseFailure",
    "session_id": "session-1",
    "tool_name": "Bash",
    "tool_input": {"command": "make"},
    "error": "no rule",
}


def says_nothing(payload):
    result = fleetward("hook", input=payload)
    return (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.integration
@pytest.mark.parametrize("payload", ["", "{oops", json.dumps(CALL)])
def test_with_no_daemon_it_says_nothing_and_makes_nothing(home, payload):
    assert says_nothing(payload)
    assert not home.path.exists()


@pytest.mark.integration
def test_a_daemon_that_never_answers_does_not_hold_it(home):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        home.token()
        home.announce(DaemonAddress(os.getpid(), deaf.getsockname()[1], None))
        assert says_nothing(json.dumps(CALL))
        with deaf.accept()[0] as connection:
            assert b"no rule" in connection.recv(2**16)


@pytest.mark.integration
def test_it_loads_only_the_standard_library():
    script = """import sys; before = set(sys.modules); sys.argv[1:] = ['hook']
from fleetward.__main__ import main; main()
print(*{name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"""
    loaded = subprocess.check_output([sys.executable, "-c", script], input="{}", text=True)
    assert set(loaded.split()) <= {"fleetward", "fleetward_core", "fleetward_sdk"}


def test_it_finds_the_same_home_as_the_daemon(monkeypatch, tmp_path):
    monkeypatch.delenv("FLEETWARD_HOME")
    assert home_folder() == str(Home.locate().path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert home_folder() == str(Home.locate().path)


@pytest.mark.integration
def test_the_daemon_counts_a_hook_and_follows_the_transcript_that_it_names(home, tmp_path):
    transcript = ClaudeTranscript(tmp_path)
    transcript.call()
    named = CALL | {"session_id": transcript.id, "transcript_path": str(transcript.file)}
    sql = "SELECT instance, ok, origin FROM events WHERE kind = 'tool_call' ORDER BY ok"
    with in_process(home, time.time, ignore=["*/payroll"]) as (_, client):
        assert says_nothing(json.dumps(CALL | {"session_id": "left", "cwd": "/src/payroll"}))
        assert all(map(says_nothing, ["{oops", json.dumps(CALL), json.dumps(named)]))
        wait_until(lambda: len(rows(client, sql)) >= 2)
        assert [tuple(row.values()) for row in rows(client, sql)] == [
            ("session-1", False, "local"),
            (transcript.id, True, "local"),
        ]


def test_only_a_file_named_after_the_conversation_is_a_transcript(tmp_path):
    transcript, other = ClaudeTranscript(tmp_path), tmp_path / "notes.jsonl"
    other.touch()
    for file, taken in ((transcript.file, transcript.file), (other, None), (tmp_path, None)):
        payload = CALL | {"session_id": transcript.id, "transcript_path": str(file)}
        assert parse_hook(b"[]\n" + json.dumps(payload).encode(), 1).transcript == taken


def test_the_caller_is_the_nearest_agent_and_not_the_one_that_started_it():
    ancestors = [[30, ["sh", "-c"]], [20, ["claude", "-p"]], [20, ["bash"]], [10, ["claude"]]]
    assert parse_hook(f"{json.dumps(ancestors)}\n{json.dumps(CALL)}".encode(), 1).group == 20


def test_with_no_proc_folder_the_caller_is_the_hooks_parent():
    assert parse_hook(f"[[20, null]]\n{json.dumps(CALL)}".encode(), 1).group == 20


@pytest.mark.parametrize(
    ("name", "has_transcript", "kind"),
    [
        ("SubagentStart", False, "continued"),
        ("SubagentStart", True, "note"),
        ("SubagentStop", True, "turn_ended"),
    ],
)
def test_a_subagents_start_and_end_are_its_own(name, has_transcript, kind):
    payload = CALL | {"hook_event_name": name, "agent_id": "a1", "agent_type": "Explore"}
    step = parse_hook(b"[]\n" + json.dumps(payload).encode(), 1).step(has_transcript)
    assert (step.kind, step.subagent) == (kind, "a1")


def test_what_a_hook_adds_to_a_result_of_gemini_makes_it_neither_new_nor_a_success():
    failure = "Output: no rule\nExit Code: 2"
    added = f"{failure}\n\n<hook_context>{'[fleetward] Go on. ' * 20}</hook_context>"
    assert unwrapped("run_shell_command", added) == unwrapped("run_shell_command", failure)
