"""Sub-agents, forks and prompts: each call belongs to one run, and counts once."""

from collections import Counter

import pytest

from fleetward_collector.clients import READERS
from fleetward_collector.transcripts.tail import TranscriptTail
from tests.collector.clients.recordings import (
    SESSION,
    claude,
    claude_call,
    claude_result,
    codex,
    events_in,
    of_kind,
    rows_in,
    saved,
    telemetry,
    transcripts,
)

ORDERS = [(telemetry,), (transcripts,), (telemetry, transcripts), (transcripts, telemetry)]


def tokens(events):
    return sum(event.input_tokens or 0 for event in events)


def life(events):
    ends = of_kind(events, "run_started", "turn_ended")
    return [(event.kind, event.ok) for event in ends if event.subagent]


@pytest.mark.parametrize("order", ORDERS, ids=lambda order: "+".join(s.__name__ for s in order))
@pytest.mark.parametrize(
    ("name", "calls", "read"),
    [
        ("claude-subagent", 2, 5100),
        ("claude-subagent-stopped", 6, 11100),
        ("codex-subagent-fork", 2, 4350),
    ],
)
def test_a_subagent_is_one_run_on_its_parents_instance(name, calls, read, order):
    events = events_in(*(file for source in order for file in source(name)))
    own = [event for event in events if event.subagent]
    [(instance, run, parent, subagent)] = {
        (e.instance, e.run, e.parent_run, e.subagent) for e in own
    }
    assert (run, parent) == (f"{instance}/{subagent}", instance)
    assert (len(of_kind(own, "tool_call")), tokens(own)) == (calls, read)
    assert not of_kind(own, "prompt")
    assert {e.call_id for e in of_kind(own, "tool_started")} <= {
        e.call_id for e in of_kind(own, "tool_call")
    }
    if transcripts in order:
        assert (own[0].kind, own[0].project) == ("run_started", "project")
        assert own[-1].kind == "turn_ended"


def test_a_subagents_end_counts_once_though_its_parent_records_it_too():
    assert life(events_in(*transcripts("claude-subagent"))) == [
        ("run_started", None),
        ("turn_ended", True),
    ]


def test_codexs_title_thread_begins_no_run():
    events = events_in(*telemetry("codex-subagent-fork"))
    assert len({event.run for event in events} - {None}) == 3  # a parent, its child and its fork
    assert [(e.kind, e.input_tokens) for e in events if e.run is None] == [("model_call", 1250)]


def test_codexs_subagents_are_found_from_their_parents_rollout(tmp_path):
    days = [tmp_path / "2026/12/29", tmp_path / "2026/12/30", tmp_path / "2026/12/30"]
    recorded = zip(days, transcripts("codex-subagent-fork"), strict=True)
    parent, child, _fork = (saved(day / file.stem, *rows_in(file)) for day, file in recorded)
    tail = TranscriptTail(parent, READERS["codex"])
    tail.steps(0)
    assert tail.reader.subagent_files() == [child]


def test_a_codex_subagent_of_a_subagent_works_for_the_conversation(tmp_path):
    threads = [SESSION.replace("1", digit) for digit in "167"]
    for thread, parent in zip(threads, [None, *threads], strict=False):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}} if parent else "cli"
        rows = codex("session_meta", id=thread, source=source), codex("event_msg", "task_started")
        saved(tmp_path / f"rollout-{thread}.jsonl", *rows)
    root, child, grandchild = threads
    assert {(e.instance, e.run, e.parent_run) for e in events_in(tmp_path)} == {
        (root, f"{root}/{child}", root),
        (root, f"{root}/{grandchild}", f"{root}/{child}"),
    }


def test_a_claude_subagent_of_a_subagent_has_it_as_its_parent(tmp_path):
    own = saved(
        tmp_path / "subagents/agent-a2.jsonl", claude("user", "Go", isSidechain=True, agentId="a2")
    )
    saved(own.with_suffix(".meta.json"), {"parentAgentId": "a1"})
    assert [event.parent_run for event in events_in(own)] == [f"{SESSION}/a1"]


WORK = [claude("user", "Look"), claude_call("c1", command="ls"), claude_result("c1", "app.py")]
NOTICE = "<task-notification><task-id>%s</task-id><status>%s</status></task-notification>"


def delegating(tmp_path, last):
    progress = [
        {"type": "progress", "sessionId": SESSION, "parentToolUseID": "task"}
        | {"data": {"type": "agent_progress", "agentId": "a1", "message": row}}
        for row in WORK
    ]
    return saved(tmp_path / f"{SESSION}.jsonl", claude_call("task", "Task"), *progress, *last)


@pytest.mark.parametrize(
    ("last", "ok"),
    [
        (
            claude_result("task", "Done", toolUseResult={"status": "completed", "agentId": "a1"}),
            True,
        ),
        (claude_result("task", "[Request interrupted by user for tool use]", True), None),
        (
            claude_result("stop", "", toolUseResult={"task_id": "a1", "task_type": "local_agent"}),
            None,
        ),
        (claude("user", NOTICE % ("a1", "failed")), False),
    ],
    ids=["result", "escape", "stopped", "notice"],
)
def test_a_subagent_in_progress_rows_ends_as_its_parent_says(tmp_path, last, ok):
    shell_notice = claude("user", NOTICE % ("b1", "completed"))
    events = events_in(delegating(tmp_path, [shell_notice, last]))
    assert life(events) == [("run_started", None), ("turn_ended", ok)]


def test_progress_rows_add_nothing_to_the_subagents_own_transcript(tmp_path):
    own = [{**row, "isSidechain": True, "agentId": "a1"} for row in WORK]
    saved(tmp_path / SESSION / "subagents/agent-a1.jsonl", *own)
    delegating(tmp_path, [])
    kinds = Counter(event.kind for event in events_in(tmp_path) if event.subagent)
    assert kinds == {"run_started": 1, "model_call": 1, "tool_started": 1, "tool_call": 1}


@pytest.mark.parametrize(
    ("name", "own", "prompt"),
    [
        ("claude-branch", 7200, "quick task 2"),
        ("claude-fork", 6150, "quick task 2"),
        ("codex-subagent-fork", 7800, "steer to quick task"),
    ],
)
def test_a_fork_has_only_its_own_work(name, own, prompt):
    *others, fork = transcripts(name)
    alone = events_in(fork)
    assert (tokens(alone), len(of_kind(alone, "tool_call"))) == (own, 2)
    assert [event.detail for event in of_kind(alone, "prompt")] == [prompt]
    total = tokens(events_in(*others)) + own
    assert tokens(events_in(fork, *others)) == tokens(events_in(*others, fork)) == total


@pytest.mark.parametrize(
    ("turn_ids", "own_turn_after_s"),
    [(["old", "new"], 20), (["01a00000-0000-7", "01a10000-0000-7"], 0.01)],
    ids=["after a pause", "by the time in its turn's id"],
)
def test_an_older_codex_fork_that_dates_its_copy_anew(tmp_path, turn_ids, own_turn_after_s):
    def turn(turn_id, read, at):
        usage = {"last_token_usage": {"input_tokens": read}, "total_token_usage": {"n": read}}
        rows = (
            codex("event_msg", "task_started", turn_id=turn_id),
            codex("event_msg", "token_count", info=usage),
        )
        return [row | {"timestamp": at} for row in rows]

    at = 1.79e9
    fork = saved(
        tmp_path / "fork.jsonl",
        codex("session_meta", id="01a08000-0000-7", forked_from_id="parent"),
        *turn(turn_ids[0], 1000, at + 0.002),
        *turn(turn_ids[1], 30, at + own_turn_after_s),
    )
    assert tokens(events_in(fork)) == 30


def test_old_rows_after_a_newer_bookkeeping_row_are_no_fork(tmp_path):
    opening = {"type": "queue-operation", "sessionId": SESSION, "timestamp": 1.8e9}
    events = events_in(saved(tmp_path / "s.jsonl", opening, *WORK))
    assert len(of_kind(events, "prompt", "tool_call")) == 2


@pytest.mark.parametrize("source", [telemetry, transcripts])
def test_a_notice_is_no_prompt_and_a_message_in_mid_turn_is_one(source):
    def messages(name):
        found = of_kind(events_in(*source(name)), "prompt", "continued")
        return [(event.kind, event.phase, event.detail[:16]) for event in found[:2]]

    assert messages("claude-subagent")[1] == ("continued", "model", "<task-notificati")
    assert messages("claude-context-full")[1] == ("prompt", "model", "Now a quick task")


def test_older_claude_shows_a_message_in_mid_turn_only_in_its_queue(tmp_path):
    def queued(said, then):
        row = {"type": "queue-operation", "sessionId": SESSION}
        return row | {"operation": "enqueue", "content": said}, row | {"operation": then}

    rows = [
        *queued("Taken back", "popAll"),
        *queued('{"task_id": "a1"}', "remove"),
        *queued("Use tabs", "remove"),
        *queued("[fleetward] Try another way", "remove"),
    ]
    events = events_in(saved(tmp_path / "s.jsonl", *rows))
    assert [(event.kind, event.detail[-4:]) for event in events] == [
        ("prompt", "tabs"),
        ("nudge", " way"),
    ]
