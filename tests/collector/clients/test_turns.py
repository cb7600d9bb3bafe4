"""What detectors are told of turns and calls: ends, answers, compactions, waits and failures."""

import json

import pytest

from fleetward_collector.importing.files import read_batches
from fleetward_collector.mapper import Mapper
from fleetward_core.events import Origin
from fleetward_core.records import Batch
from tests.collector.clients.recordings import (
    claude_call,
    claude_result,
    codex,
    codex_says,
    events_in,
    of_kind,
    saved,
    telemetry,
    transcripts,
)
from tests.support import otlp

STARTED = codex("event_msg", "task_started")


@pytest.fixture
def read(tmp_path):
    return lambda *rows: events_in(saved(tmp_path / "run.jsonl", *rows))


@pytest.mark.parametrize("source", [telemetry, transcripts])
def test_a_full_context_ends_the_turn_on_its_error(source):
    events = events_in(*source("claude-context-full"))
    [failed] = [event for event in of_kind(events, "turn_ended") if event.ok is False]
    assert failed.status_code == 413
    assert failed.detail.lower().startswith("prompt is too long")
    assert of_kind(events, "compaction")[0].ok is False


def test_a_compaction_counts_once():
    both = [*telemetry("claude-context-full"), *transcripts("claude-context-full")]
    assert len(of_kind(events_in(*both), "compaction")) == 2  # one asked for, one automatic
    codexs = of_kind(events_in(*transcripts("codex-subagent-fork")), "compaction", "continued")
    assert [(event.kind, event.ok) for event in codexs if not event.subagent] == [
        ("compaction", True)
    ]


def test_a_model_call_has_its_context_window():
    for files, size in (
        (telemetry("claude-subagent"), 1_000_000),
        (transcripts("codex-subagent-fork"), 258_400),
    ):
        assert {event.amount for event in of_kind(events_in(*files), "model_call")} == {size}


def test_an_interrupt_is_no_error_and_its_declined_call_no_failure():
    events = events_in(transcripts("claude-branch")[0])
    started, declined, ended = of_kind(events, "tool_started", "tool_call", "turn_ended")[:3]
    assert (declined.call_id, declined.ok, declined.call_exact) == (started.call_id, None, None)
    assert (ended.kind, ended.ok) == ("turn_ended", None)


def test_a_refused_answer_ends_a_turn_and_a_machine_continues_it():
    events = of_kind(events_in(transcripts("claude-fork")[0]), "prompt", "continued", "turn_ended")
    assert [event.kind for event in events] == ["prompt", "turn_ended", "continued", "turn_ended"]
    assert events[1].result_exact == events[3].result_exact is not None


@pytest.mark.parametrize("name", ["claude-subagent", "codex-subagent-fork"])
def test_a_followed_transcript_gives_the_answer_though_telemetry_comes_first(name):
    mapper, ends = Mapper(), {}
    parent = next(file for file in transcripts(name) if file.parent.name == name)
    [(_, opening)] = read_batches([parent], [])
    records = [batch for _, batch in read_batches(telemetry(name), [])]
    for batch in (Batch(logs=opening.logs[:1]), *records, opening):
        batch.events = []
        mapper.map(batch, None, lambda _: Origin.UNBOUND)
        ends = {e.id: e for e in of_kind(batch.events, "turn_ended")} | ends
    answers = [end.result_exact for end in ends.values() if end.run == opening.events[0].run]
    assert len(list(filter(None, answers))) == 2


@pytest.mark.parametrize("opening", [[], [codex_says("user", "<codex_internal_context>Go on")]])
def test_a_codex_turn_that_no_person_began_is_a_continuation(read, opening):
    done = codex("event_msg", "task_complete", last_agent_message="Waiting")
    events = read(STARTED, *opening, codex_says("assistant", "Waiting"), done)
    assert [event.kind for event in events] == ["continued", "turn_ended"]


def test_steering_codex_does_not_end_its_turn(read):
    first, second = (codex("event_msg", "user_message", message=said) for said in ("Go", "Left"))
    call = codex("response_item", "function_call", name="shell", call_id="c")
    events = read(STARTED, first, codex_says("assistant", "I will look"), second, call)
    assert [event.kind for event in events] == ["prompt", "prompt", "tool_started"]


@pytest.mark.parametrize("in_the_end_too", [False, True])
def test_a_codex_error_ends_its_turn_once(read, in_the_end_too):
    error = {"message": "unexpected status 402: out of credit"}
    end = codex("event_msg", "task_complete", error=error if in_the_end_too else None)
    [ended] = of_kind(read(STARTED, codex("event_msg", "error", **error), end), "turn_ended")
    assert (ended.ok, ended.status_code, ended.detail) == (False, 402, error["message"])


def test_images_are_content(read):
    rows = []
    for key, data in zip("abc", ("AAAA", "AAAA", "BBBB"), strict=True):
        blocks = [{"type": "text", "text": "Scrolled"}, {"type": "image", "source": {"data": data}}]
        rows += [claude_call(key, "scroll"), claude_result(key, blocks)]
    first, same, other = (event.result_shape for event in of_kind(read(*rows), "tool_call"))
    assert first == same != other


@pytest.mark.parametrize("notice", ["Sibling tool call errored", "Cancelled: parallel tool call X"])
def test_a_batch_that_is_cancelled_is_one_failure(read, notice):
    events = read(
        claude_call("a", command="make"),
        claude_call("b", command="ls"),
        claude_result("a", "Exit code 2", True),
        claude_result("b", f"<tool_use_error>{notice}</tool_use_error>", True),
    )
    calls = of_kind(events, "tool_call")
    assert [(call.ok, bool(call.result_exact)) for call in calls] == [(False, True), (None, False)]


def test_a_cancelled_gemini_call_is_closed(read):
    calls = [{"id": "c", "name": "read_file", "status": "cancelled"}]
    [call] = read({"id": "m", "type": "gemini", "content": "", "toolCalls": calls})
    assert (call.kind, call.name, call.ok) == ("tool_call", "read_file", None)


def codex_call(tool, **arguments):
    return codex("response_item", "function_call", name=tool, arguments=json.dumps(arguments))


@pytest.mark.parametrize(
    ("row", "timeout_s", "waits"),
    [
        (claude_call("c", command="make"), 120, False),
        (claude_call("c", command="make", timeout=600_000), 600, False),
        (claude_call("c", "TaskOutput", timeout=1500), 2, True),
        (claude_call("c", "mcp__fetch", timeout=30), None, False),  # its unit is unknown
        (codex_call("shell_command", command="make"), 10, False),
        (codex_call("write_stdin", session_id=1, yield_time_ms=60_000), 60, True),
        (codex_call("write_stdin", session_id=1, chars="y\n"), None, False),
        (codex_call("wait_agent", timeout_ms=300_000), 300, True),
        ({"source": "agent", "action": "run", "args": {"command": ""}, "timeout": 90}, 90, True),
    ],
)
def test_a_started_call_has_its_timeout_and_says_if_it_waits(read, row, timeout_s, waits):
    [started] = of_kind(read(row), "tool_started")
    assert (started.amount, started.deliberate_wait) == (timeout_s, waits)


ERROR = "Please always provide EXACTLY ONE action"
ATIF_STEP = {"source": "agent", "message": "Hm", "observation": {"results": [{"content": ERROR}]}}


@pytest.mark.parametrize(
    "document",
    [
        {
            "info": {"exit_status": None},
            "messages": [
                {"role": "assistant", "content": "Hm"},
                {"role": "user", "content": ERROR},
            ],
        },
        {
            "trajectory_format": "mini-swe-agent-1.1",
            "messages": [
                {"role": "user", "content": ERROR, "extra": {"interrupt_type": "FormatError"}}
            ],
        },
        {"source": "agent", "observation": "error", "content": ERROR},
        {"schema_version": "ATIF-v1.6", "steps": [ATIF_STEP]},
    ],
    ids=["mini-swe-agent 1", "mini-swe-agent 2", "openhands", "atif"],
)
def test_a_malformed_call_is_a_failed_one(read, document):
    [call] = of_kind(read(document), "tool_call", "prompt")
    assert (call.ok, call.output_size) == (False, len(ERROR))


def gemini_logs(*records):
    logs = [
        {
            "timeUnixNano": str((1_790_000_000 + 5 * place) * 10**9),
            "attributes": otlp.attributes(
                {"event.name": f"gemini_cli.{name}", "session.id": "s", **values}
            ),
        }
        for place, (name, values) in enumerate(records)
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]}


def test_geminis_telemetry_tells_of_subagents_compactions_and_dead_ends(read):
    events = read(
        gemini_logs(
            ("agent.start", {"agent_id": "a"}),
            ("agent.finish", {"agent_id": "a", "terminate_reason": "MAX_TURNS"}),
            ("chat_compression", {"tokens_before": 900, "tokens_after": 200}),
            ("api_error", {"status_code": 429, "error": "Slow down"}),
            ("api_error", {"status_code": 401, "error": "Bad key"}),
        )
    )
    assert [(e.kind, e.run, e.ok, e.detail) for e in events if e.kind != "model_call"] == [
        ("run_started", "s/a", None, None),
        ("turn_ended", "s/a", False, "MAX_TURNS"),
        ("compaction", "s", True, None),
        ("turn_ended", "s", False, "Bad key"),
    ]
