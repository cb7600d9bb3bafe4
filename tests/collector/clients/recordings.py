"""Reads recordings of the real clients, and hand-made transcripts, as events."""

import gzip
import json

from fleetward_collector.importing.files import read_batches
from tests.support import FIXTURES

SESSION = "11111111-2222-4333-8444-555555555555"


def events_in(*paths):
    """In order of time, and with only the first report of each, as the store keeps them."""
    problems, events = [], {}
    for _, batch in read_batches(paths, problems):
        for event in batch.events:
            events.setdefault(event.id, event)
    assert problems == []
    return sorted(events.values(), key=lambda event: event.occurred_at)


def of_kind(events, *kinds):
    return [event for event in events if event.kind in kinds]


def telemetry(name):
    return [FIXTURES / "runs" / name / "telemetry.jsonl.gz"]


def transcripts(name):
    return sorted(set((FIXTURES / "runs" / name).rglob("*.gz")) - set(telemetry(name)))


def rows_in(file):
    return [json.loads(line) for line in gzip.decompress(file.read_bytes()).splitlines()]


def saved(file, *rows):
    """Rows with no time of their own are five seconds apart."""
    timed = [{"timestamp": 1.79e9 + 5 * place, **row} for place, row in enumerate(rows)]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(row) + "\n" for row in timed))
    return file


def claude(role, content, **more):
    message = {"id": f"{content}", "content": content, "usage": {"input_tokens": 10}}
    return {"type": role, "sessionId": SESSION, "message": message, **more}


def claude_call(key, tool="Bash", **arguments):
    return claude("assistant", [{"type": "tool_use", "id": key, "name": tool, "input": arguments}])


def claude_result(key, content, is_error=False, **more):
    block = {"type": "tool_result", "tool_use_id": key, "content": content, "is_error": is_error}
    return claude("user", [block], **more)


def codex(row_type, kind=None, **payload):
    return {"type": row_type, "payload": {"type": kind, **payload}}


def codex_says(role, words):
    return codex("response_item", "message", role=role, content=[{"text": words}])
