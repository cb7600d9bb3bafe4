"""The formats of past runs, on small samples in the shapes of several versions."""

import gzip
import json
import logging

import pyarrow
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fleetward_collector.importing.files import read_batches
from fleetward_store.writer import store_batch
from tests.support import FIXTURES, otlp


def at(second):
    return f"2025-03-01T10:00:{second:02}Z"


USAGE = {"id": "r1", "model": "gpt-4o", "usage": {"prompt_tokens": 100, "completion_tokens": 7}}
ATIF = {
    "schema_version": "ATIF-v1.6",
    "session_id": "run",
    "agent": {"name": "terminus", "model_name": "gpt-4o"},
    "steps": [
        {"source": "agent", "message": "old", "is_copied_context": True, "metrics": USAGE["usage"]},
        {"source": "user", "message": [{"type": "text", "text": "Build it"}]},
        {
            "source": "agent",
            "metrics": USAGE["usage"],
            "tool_calls": [
                {"tool_call_id": key, "function_name": "bash", "arguments": {"command": key}}
                for key in ("ls", "make")
            ],
            "observation": {
                "results": [
                    {"source_call_id": "make", "content": "Exit code 2\nno rule"},
                    {"source_call_id": "ls", "content": "Makefile"},
                ]
            },
        },
    ],
}
MINI_1 = {
    "info": {"exit_status": "LimitsExceeded"},
    "messages": [
        {"role": "user", "content": "Build it"},
        {"role": "assistant", "content": "```bash\nls\n```", "extra": {"response": USAGE}},
        {"role": "user", "content": "<returncode>0</returncode>"},
        {"role": "assistant", "content": "```bash\nmake\n```"},
        {"role": "user", "content": "<returncode>2</returncode>"},
    ],
}
ACTIONS = {"actions": [{"command": "ls"}, {"command": "make"}], "response": USAGE}
MINI_2 = {
    "trajectory_format": "mini-swe-agent-1.1",
    "messages": [
        {"role": "user", "content": "Build it"},
        {"role": "assistant", "content": None, "extra": ACTIONS | {"timestamp": 1.74e9}},
        {"role": "tool", "content": "Makefile", "extra": {"returncode": 0}},
        {"role": "tool", "content": "no rule", "extra": {"returncode": 2}},
    ],
}
CALL = {"source": "agent", "action": "run", "tool_call_metadata": {"model_response": USAGE}}
OPENHANDS = [
    {"id": position, "timestamp": at(position)} | event
    for position, event in enumerate(
        [
            {"source": "user", "action": "message", "args": {"content": "Build it"}},
            CALL | {"args": {"command": "ls"}},
            {"source": "agent", "observation": "run", "cause": 1, "extras": {"exit_code": "0"}},
            CALL | {"args": {"command": "make"}},
            {"source": "agent", "observation": "error", "cause": 3, "content": "no rule"},
            {"source": "agent", "action": "finish"},
        ]
    )
]
TOKENS = {"input_tokens": 100, "output_tokens": 7}
OLD_CODEX = [
    {"timestamp": at(position), "type": kind, "payload": payload}
    for position, (kind, payload) in enumerate(
        [
            ("session_meta", {"id": "run"}),
            ("event_msg", {"type": "user_message", "message": "Build it"}),
            *(
                ("response_item", {"call_id": command, **item})
                for command, code in (("ls", 0), ("make", 2))
                for item in (
                    {"type": "function_call", "name": "shell", "arguments": command},
                    {
                        "type": "function_call_output",
                        "output": json.dumps({"output": "", "metadata": {"exit_code": code}}),
                    },
                )
            ),
            *2
            * [
                (
                    "event_msg",
                    {
                        "type": "token_count",
                        "info": dict.fromkeys(("last_token_usage", "total_token_usage"), TOKENS),
                    },
                )
            ],
        ]
    )
]
OLD_GEMINI = {
    "sessionId": "run",
    "projectHash": "0",
    "messages": [
        {"id": "1", "timestamp": at(0), "type": "user", "content": "Build it"},
        {
            "id": "2",
            "timestamp": at(1),
            "type": "gemini",
            "tokens": {"input": 100, "output": 5, "thoughts": 2},
            "toolCalls": [
                {"id": status, "name": "read_file", "args": {"path": status}, "status": status}
                for status in ("success", "error")
            ],
        },
    ],
}
OLD_CLAUDE = [
    {"sessionId": "run", "timestamp": at(position), "type": role, "message": message}
    for position, (role, message) in enumerate(
        [
            ("user", {"content": "<command-name>/clear</command-name>"}),
            ("user", {"content": "Build it"}),
            *(
                row
                for key, written in (("ls", 1), ("make", 7))
                for row in (
                    (
                        "assistant",
                        {
                            "id": "one message",
                            "usage": {"input_tokens": 100, "output_tokens": written},
                            "content": [{"type": "tool_use", "id": key, "input": {"command": key}}],
                        },
                    ),
                    (
                        "user",
                        {
                            "content": [
                                {
                                    "type": "tool_result",
                                    "tool_use_id": key,
                                    "is_error": key == "make",
                                }
                            ]
                        },
                    ),
                )
            ),
        ]
    )
]
OPENCLAW = ATIF | {
    "steps": [
        ATIF["steps"][1],
        {key: value for key, value in ATIF["steps"][2].items() if key != "observation"},
        *(
            {
                "source": "agent",
                "message": key,
                "observation": {"results": [{"content": key}]},
                "extra": {"tool_call_id": key, "exec_exit_code": code},
            }
            for key, code in (("ls", 0), ("make", 2))
        ),
    ]
}
SWE_AGENT = {
    "history": [{"role": "user", "content": "Build it"}],
    "trajectory": [
        {"action": "ls", "observation": "Makefile", "execution_time": 0.2},
        {"action": "make", "observation": "bash: make: command not found"},
        {"action": "", "response": "Exit due to cost limit"},
    ],
    "info": {"model_stats": {"tokens_sent": 100, "tokens_received": 7}},
}
# Each is one prompt, two tool calls of which one fails, and 100 and 7 tokens.
SAMPLES = {
    "atif": [ATIF],
    "atif with results as steps": [OPENCLAW],
    "swe-agent": [SWE_AGENT],
    "mini-swe-agent 1": [MINI_1],
    "mini-swe-agent 2": [MINI_2],
    "openhands list": [OPENHANDS],
    "openhands lines": OPENHANDS,
    "openhands evaluation": [{"instance_id": "task", "history": OPENHANDS}],
    "codex": OLD_CODEX,
    "gemini": [OLD_GEMINI],
    "claude": OLD_CLAUDE,
}
SAVED = {
    "lines": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
    "pretty, bom, crlf": lambda rows: (
        ("\ufeff\n" + "\n\n".join(json.dumps(row, indent=1) for row in rows))
        .replace("\n", "\r\n")
        .encode()
    ),
    "zstd": lambda rows: pyarrow.compress(SAVED["lines"](rows), "zstd", asbytes=True),
    "utf-16": lambda rows: SAVED["lines"](rows).decode().encode("utf-16"),
    "gzip, unknown rows": lambda rows: gzip.compress(
        SAVED["lines"]([{"new": 1}, *rows, {"type": "new"}])
    ),
}


def read(*paths):
    problems = []
    batches = [batch for _, batch in read_batches(paths, problems)]
    return list({event.id: event for batch in batches for event in batch.events}.values()), problems


def saved(tmp_path, content, name="run"):
    (tmp_path / name).write_bytes(content)
    return tmp_path / name


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("way", SAVED)
def test_a_run_is_known_by_its_content_however_it_was_saved(tmp_path, sample, way):
    events, problems = read(saved(tmp_path, SAVED[way](SAMPLES[sample])))
    calls = [event for event in events if event.kind == "tool_call"]
    assert problems == []
    assert len({(event.instance, event.origin) for event in events}) == 1
    assert [event.kind for event in events].count("prompt") == 1
    assert [call.ok is False for call in calls] == [False, True]
    assert calls[0].call_exact != calls[1].call_exact
    assert sum(event.input_tokens or 0 for event in events) == 100
    assert sum(event.output_tokens or 0 for event in events) == 7


@pytest.mark.parametrize("sample", ["atif", "mini-swe-agent 1", "openhands list", "codex"])
def test_a_renamed_copy_adds_nothing(tmp_path, database, sample):
    files = [saved(tmp_path, SAVED["lines"](SAMPLES[sample]), name) for name in "ab"]
    new = [store_batch(database, batch) for _, batch in read_batches(files, [])]
    assert new[0] > 0 == new[1]


def test_a_run_with_steps_and_no_calls_gets_a_warning(tmp_path, caplog):
    read(saved(tmp_path, json.dumps(ATIF).encode()))
    assert not caplog.text
    read(saved(tmp_path, json.dumps(ATIF | {"steps": ATIF["steps"][:2]}).encode()))
    assert "has steps but no tool call" in caplog.text


def test_a_transcript_that_only_copies_claudes_envelope_is_not_read(tmp_path):
    row = {"sessionId": "run", "timestamp": at(0), "type": "user", "message": {"blocks": []}}
    events, [problem] = read(saved(tmp_path, json.dumps(row).encode()))
    assert events == [] and "it is not OTLP" in problem


def test_a_zstd_file_that_is_cut_short_is_named(tmp_path):
    file = saved(tmp_path, SAVED["zstd"](OLD_CODEX)[:-20])
    assert read(file)[1][0].startswith(f"{file}: ")


@pytest.mark.parametrize(("client", "tokens"), [("claude", 9000), ("codex", 7250)])
def test_what_a_headless_client_printed_is_a_run(client, tokens):
    events, problems = read(FIXTURES / f"output_logs/{client}.jsonl.gz")
    calls = [event for event in events if event.kind == "tool_call"]
    assert (problems, {event.client for event in events}) == ([], {client})
    assert [call.ok for call in calls] == [True, False, False, False]
    assert len({call.call_exact for call in calls}) == 2
    assert sum(event.input_tokens or 0 for event in events) == tokens
    assert [event.ok for event in events if event.kind == "turn_ended"] == [True]


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_a_headless_clients_failed_turn_keeps_its_error(client):
    events, _ = read(FIXTURES / f"output_logs/{client}-context-full.jsonl.gz")
    [end] = [event for event in events if event.kind == "turn_ended"]
    assert end.ok is False and end.detail.startswith(("Prompt is too long", "Codex ran out"))


def test_openhands_own_store_of_a_file_for_each_event_is_one_run(tmp_path):
    (tmp_path / "session-7/events").mkdir(parents=True)
    for event in OPENHANDS:
        named = {"tool_call_metadata": {"function_name": "execute_bash"}} | event
        saved(tmp_path, json.dumps(named).encode(), f"session-7/events/{event['id']}.json")
    calls = [event for event in read(tmp_path)[0] if event.kind == "tool_call"]
    assert [(call.instance, call.ok) for call in calls] == [
        ("session-7", True),
        ("session-7", False),
    ]


def test_the_work_in_a_sub_agents_transcript_is_its_parents(tmp_path):
    parent = "458b6209-8dbb-47d3-9f44-f03c20aefcc3"
    (tmp_path / parent).mkdir()
    helpers = {
        "claude": [
            row | {"sessionId": parent, "isSidechain": True, "agentId": "run"} for row in OLD_CLAUDE
        ],
        "codex": [
            OLD_CODEX[0]
            | {
                "payload": {
                    "id": "run",
                    "source": {"subagent": {"thread_spawn": {"parent_thread_id": parent}}},
                }
            },
            *OLD_CODEX[1:],
        ],
        "gemini": [OLD_GEMINI | {"kind": "subagent"}],
    }
    for client, rows in helpers.items():
        events, _ = read(saved(tmp_path, SAVED["lines"](rows), f"{parent}/{client}"))
        assert {(event.instance, event.subagent) for event in events} == {(parent, "run")}
        assert {event.kind for event in events}.isdisjoint({"prompt", "turn_ended"})


def test_a_gemini_chat_that_lost_its_first_row_is_named_from_the_prompt_log(tmp_path):
    session = "225e2b7e-440b-460a-a4b4-bd87b80c1835"
    saved(
        tmp_path, json.dumps([{"sessionId": "other"}, {"sessionId": session}]).encode(), "logs.json"
    )
    (tmp_path / "chats").mkdir()
    chat = saved(tmp_path, SAVED["lines"](OLD_GEMINI["messages"]), "chats/session-225e2b7e.jsonl")
    events, _ = read(chat)
    assert (events[0].kind, {event.instance for event in events}) == ("prompt", {session})


@pytest.mark.parametrize(
    "damage", [b'{"cut": "short', b'{"cut": [', b"plain words", b"\xff\x00", b"7"]
)
def test_a_damaged_line_is_named_and_costs_only_itself(tmp_path, damage):
    lines = SAVED["lines"](OLD_CLAUDE).split(b"\n")
    file = saved(tmp_path, b"\n".join([*lines[:2], damage, *lines[2:]]))
    events, [problem] = read(file)
    assert problem.startswith(f"{file}:3: ")
    assert events == read(saved(tmp_path, b"\n".join(lines)))[0]


def test_damage_inside_a_document_is_named_by_its_own_line(tmp_path):
    lines = json.dumps(ATIF, indent=2).encode().split(b"\n")
    file = saved(
        tmp_path, b"\n".join([*lines[:2], b"  oops", *lines[2:], SAVED["lines"]([MINI_1])])
    )
    events, [problem] = read(file)
    assert problem.startswith(f"{file}:3: not valid JSON")
    assert {event.client for event in events} == {"mini-swe-agent"}


def test_a_gzip_that_is_cut_short_gives_what_it_has(tmp_path):
    file = saved(tmp_path, gzip.compress(SAVED["lines"](OLD_CLAUDE) + b"\n" * 20_000)[:-8])
    events, [problem] = read(file)
    assert problem.startswith(f"{file}: Compressed file ended")
    assert [event.kind for event in events].count("tool_call") == 2


def test_a_stranger_is_skipped_in_a_folder_and_refused_by_name(tmp_path, caplog):
    stranger = saved(tmp_path, b'{"theme": "dark"}', "settings.json")
    saved(tmp_path, b"Permission is hereby granted", "LICENSE")
    assert "no file in it is OTLP" in read(tmp_path)[1][0]
    saved(tmp_path, SAVED["lines"]([ATIF]))
    saved(tmp_path, b'{"agentType": "Explore"}', "agent-a1.meta.json")
    with caplog.at_level(logging.WARNING):
        assert read(tmp_path)[1] == []
    assert f"skipped {stranger}" in caplog.text
    assert "agent-a1" not in caplog.text
    assert f"{stranger}: it is not OTLP" in read(stranger)[1][0]


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_protobuf_of_any_signal_is_read_alone_or_with_lengths(tmp_path, client):
    requests = list(otlp.recorded(client))
    expected = [{record.id for record in otlp.decoded(*one).batch.records} for one in requests]
    joined = b"".join(len(body).to_bytes(4) + body for *_, body in requests)
    for path in (FIXTURES / "otlp" / client, saved(tmp_path, joined)):
        batches = read_batches([path], [])
        assert [{record.id for record in batch.records} for _, batch in batches] == expected


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


@settings(
    max_examples=300,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.data())
def test_no_value_in_any_field_crashes_an_import(tmp_path, data):
    rows = json.loads(json.dumps(data.draw(st.sampled_from(list(SAMPLES.values())))))
    owner, key = data.draw(st.sampled_from(list(places(rows))))
    owner[key] = data.draw(st.sampled_from([None, True, -1, 1e300, "", "x", [], [[]], {}, [{}]]))
    events, _ = read(saved(tmp_path, SAVED["lines"](rows)))
    assert all(event.instance and 0 < event.occurred_at < 1e10 for event in events)


@pytest.mark.parametrize(("output", "prompts"), [([], 1), (["<local-command-stdout>"], 0)])
def test_a_slash_command_is_a_prompt_only_if_it_is_for_the_model(tmp_path, output, prompts):
    said = ["<command-name>/review</command-name>", *output]
    rows = [OLD_CLAUDE[0] | {"message": {"content": text}} for text in said] + OLD_CLAUDE[2:]
    events, _ = read(saved(tmp_path, SAVED["lines"](rows)))
    assert sum(event.kind == "prompt" for event in events) == prompts


def test_a_tool_that_asks_a_person_is_a_question_and_no_hang(tmp_path):
    asks = {"content": [{"type": "tool_use", "id": "q", "name": "AskUserQuestion", "input": {}}]}
    events, _ = read(saved(tmp_path, SAVED["lines"]([OLD_CLAUDE[2] | {"message": asks}])))
    assert max(events, key=lambda event: event.occurred_at).kind == "question"
