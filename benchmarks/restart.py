"""Measures a restart with many short runs on record, until a looping agent is detected.

usage: python -m benchmarks.restart [--python OTHER_VENV/bin/python] [--only HISTORY]
"""

import argparse
import json
import os
import sys
import tempfile
import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.daemon import cpu_s, daemon
from benchmarks.ingest import send
from benchmarks.memory import measured, open_as_it_is, peak_mb
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE

_RUNS = 117_000
_SETTLING_S = 15
_TRACE = bytes.fromhex("ab" * 16)
_CONVERSATION = "the-conversation"
# Whether each run is a conversation of its own, and the time over which they came.
_HISTORIES = {
    "conversations-in-an-hour": (True, 3600),
    "conversations-in-a-week": (True, 7 * 86_400),
    "requests-in-an-hour": (False, 3600),
    "requests-in-a-week": (False, 7 * 86_400),
}
_CHAT = {"operation.name": "chat", "request.model": "gpt-4o"}
_TOOL = {
    "operation.name": "execute_tool",
    "tool.name": "bash",
    "tool.call.arguments": json.dumps({"command": "ls"}),
    "tool.call.result": "README.md",
}


def _request(trace: bytes, conversation: str | None, steps: list[dict[str, str]]) -> bytes:
    message, now = ExportTraceServiceRequest(), time.time_ns()
    group = message.resource_spans.add()
    group.resource.attributes.add(key="service.name", value={"string_value": "bench"})
    if conversation is None:
        group.resource.attributes.add(key=INSTANCE_ATTRIBUTE, value={"string_value": "server"})
    scope, root = group.scope_spans.add(), os.urandom(8)
    for number, values in enumerate(steps):
        is_root = values["operation.name"] == "invoke_agent"
        end = now - (len(steps) - number) * 10**6
        span = scope.spans.add(
            trace_id=trace,
            span_id=root if is_root else os.urandom(8),
            parent_span_id=b"" if is_root else root,
            start_time_unix_nano=end - 10**6 * (len(steps) if is_root else 1),
            end_time_unix_nano=end,
        )
        named = {"conversation.id": conversation} if conversation else {}
        for key, value in (values | named).items():
            span.attributes.add(key=f"gen_ai.{key}", value={"string_value": value})
    return message.SerializeToString()


def _multiply(folder: str, over_s: float) -> None:
    """Copies the one run's events under new names and times. OTLP would take minutes."""
    with open_as_it_is(folder) as store:
        columns = [row[0] for row in store.execute("DESCRIBE events").fetchall()]
        changes = ["(hash(id, n) >> 1)::BIGINT AS id"]
        for name in {"instance", "conversation", "run"}.intersection(columns):
            renamed = f"replace({name}, '{_CONVERSATION}', 'run-' || n)"
            changes.append(f"replace({renamed}, '{_TRACE.hex()}', md5(n::TEXT)) AS {name}")
        for name in ("started_at", "occurred_at", "received_at"):
            changes.append(f"{name} - to_seconds(({_RUNS} - n) * {over_s / _RUNS}) AS {name}")
        store.execute(f"""
            CREATE TEMP TABLE one AS FROM events;
            DELETE FROM events;
            INSERT INTO events BY NAME SELECT * EXCLUDE (seq, n) REPLACE ({", ".join(changes)})
            FROM one, range({_RUNS}) AS runs(n) ORDER BY n, seq
        """)


def restart(python: str, history: str) -> None:
    are_conversations, over_s = _HISTORIES[history]
    steps = [_CHAT, _TOOL, _CHAT, {"operation.name": "invoke_agent"}]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        with daemon("--no-dashboard", python=python, folder=folder) as served:
            name = _CONVERSATION if are_conversations else None
            send(served.client.port, [_request(_TRACE, name, steps)])
        _multiply(folder, over_s)
        began = time.monotonic()
        with daemon("--no-dashboard", python=python, folder=folder) as served:
            send(served.client.port, [_request(os.urandom(16), "looper", [_CHAT, _TOOL] * 20)])
            while not served.rows("SELECT id FROM incidents WHERE instance LIKE '%looper%'"):
                time.sleep(0.25)
            took = f"{time.monotonic() - began:.1f} s, {cpu_s(served.process):.1f} CPU-s"
            print(f"{history}: first detection after {took}; {peak_mb(served)} MB", flush=True)
            time.sleep(_SETTLING_S)
            print(
                f"  {_SETTLING_S} s later: {cpu_s(served.process):.1f} CPU-s; {peak_mb(served)} MB"
            )
            with measured(served, "  then the first `status`"):
                served.client.within(600).status()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--only", choices=_HISTORIES)
    options = parser.parse_args()
    for history in [options.only] if options.only else _HISTORIES:
        restart(options.python, history)


if __name__ == "__main__":
    main()
