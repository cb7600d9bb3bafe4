"""Codex's code mode and WebSocket transport."""

import json

import pytest

from fleetward_collector.clients.codex.scripts import call_of
from fleetward_collector.mapper import Mapper
from fleetward_collector.own_records import RecordBuilder
from fleetward_core.records import Batch
from tests.collector.clients.recordings import (
    codex,
    events_in,
    of_kind,
    saved,
    telemetry,
    transcripts,
)

RUN = "codex-code-mode"
HEADER = "Script completed\nWall time 0.1 seconds\nOutput:\n"


@pytest.mark.parametrize(
    "files",
    [telemetry(RUN), transcripts(RUN), telemetry(RUN) + transcripts(RUN)],
    ids=["telemetry", "rollout", "both"],
)
def test_a_script_counts_once_and_polling_it_is_a_wait(files):
    calls = of_kind(events_in(*files), "tool_call")
    assert [(call.command_line, call.ok) for call in calls] == [
        ("ls", True),
        *3 * [("cat missing.txt", False)],
        ("sleep 14; cat missing.txt", True),
        (None, True),
        ("sleep 14; cat missing.txt", False),
    ]
    assert len({call.result_exact for call in calls[1:4]}) == 1
    assert calls[4].deliberate_wait and calls[5].deliberate_wait


def printed(**fields):
    return json.dumps({"chunk_id": "a1", "output": "text", **fields})


@pytest.mark.parametrize(
    ("output", "status", "ok"),
    [
        (HEADER + "1 failed", "failed", False),
        (HEADER + "1 passed", "completed", True),
        (HEADER + '{"exit_code": 1, "from": "a file that was read"}', "completed", True),
        (f"{HEADER}{printed(exit_code=2)}\n{printed(exit_code=0)}", None, False),
        (f"{HEADER}[{printed(exit_code=0)},{printed(exit_code=2)}]", None, False),
        (HEADER + printed(session_id=7), None, True),
        ("Script failed\nWall time 0.0 seconds\nOutput:\nScript error:\nSyntaxError", None, False),
    ],
)
def test_a_script_fails_if_one_of_its_commands_does(tmp_path, output, status, ok):
    rollout = saved(
        tmp_path / "rollout.jsonl",
        codex("session_meta", id="talk"),
        codex("response_item", "custom_tool_call", name="exec", input="work()", call_id="c"),
        codex("event_msg", "item_completed", item={"id": "exec-1", "status": status}),
        codex("response_item", "custom_tool_call_output", call_id="c", output=output),
    )
    assert [call.ok for call in of_kind(events_in(rollout), "tool_call")] == [ok]


@pytest.mark.parametrize(
    ("script", "tool", "command"),
    [
        (r'tools.exec_command({cmd:"grep \"a b\" c"})', "exec_command", 'grep "a b" c'),
        ("tools.exec_command({cmd: 'ls'}); tools.exec_command({cmd: `pwd`})", "exec", "ls; pwd"),
        ("tools.write_stdin({session_id: 7})", "write_stdin", None),
    ],
)
def test_a_scripts_tool_and_commands_are_read_from_its_text(script, tool, command):
    named, arguments = call_of("exec", script)
    assert (named, arguments.get("cmd")) == (tool, command)


@pytest.mark.parametrize("name", ["connect", "request", "event"])
def test_a_websocket_failure_is_a_failed_model_call(name):
    records = RecordBuilder("codex_otel", {})
    values = {"conversation.id": "talk", "error.message": "HTTP error: 429 Too Many Requests"}
    batch = Batch(logs=[records.log(f"codex.websocket_{name}", 1.79e9, values, key=[name])])
    Mapper().map_history(batch)
    assert [(e.kind, e.ok, e.status_code) for e in batch.events] == [("model_call", False, 429)]
