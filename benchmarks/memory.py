"""Measures the daemon's peak memory under the work that takes the most. Needs Linux.

usage: python -m benchmarks.memory [--python OTHER_VENV/bin/python] [--only WORK]
"""

import argparse
import gzip
import json
import random
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import duckdb
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.daemon import BenchDaemon, cpu_s, daemon
from benchmarks.ingest import send
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home

_PROMPTS_BYTES = 800 * 10**6
_REQUEST_BYTES = 8 * 10**6
_MESSAGE_BYTES = 20_000
_UNARCHIVED = "SELECT count(*) AS n FROM fleetward.main.spans"
_HEAVY_QUERIES = (
    "SELECT median(range) FROM range(400000000)",
    "SELECT length(string_agg(md5(range::TEXT))) FROM range(100000000)",
    "SELECT count(DISTINCT md5(range::TEXT)) FROM range(20000000)",
)


def peak_mb(served: BenchDaemon) -> int:
    status = Path(f"/proc/{served.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 // 10**6


@contextmanager
def measured(served: BenchDaemon, work: str) -> Iterator[None]:
    Path(f"/proc/{served.process.pid}/clear_refs").write_text("5")  # resets the peak
    began = cpu_s(served.process)
    yield
    print(f"{work}: {peak_mb(served)} MB, {cpu_s(served.process) - began:.1f} CPU-s", flush=True)


def long_prompts(total: int, sender: int) -> Iterator[bytes]:
    """Requests of model calls that each carry 100 kB to 2 MB of conversation, in messages."""
    dice = random.Random(sender)
    words = [dice.randbytes(dice.randrange(1, 5)).hex() for _ in range(5000)]
    text = " ".join(dice.choices(words, k=500_000))
    for _ in range(total // _REQUEST_BYTES):
        message, size = ExportTraceServiceRequest(), 0
        scope = message.resource_spans.add().scope_spans.add()
        while size < _REQUEST_BYTES:
            ids = {"trace_id": dice.randbytes(16), "span_id": dice.randbytes(8)}
            span = scope.spans.add(**ids, name="chat", end_time_unix_nano=time.time_ns())
            values = {"openinference.span.kind": "LLM", "session.id": f"agent-{sender}"}
            for number in range(dice.randint(100_000, 2_000_000) // _MESSAGE_BYTES):
                start = dice.randrange(len(text) - _MESSAGE_BYTES)
                content = text[start : start + _MESSAGE_BYTES]
                values[f"llm.input_messages.{number}.message.content"] = content
                size += _MESSAGE_BYTES
            for key, value in values.items():
                span.attributes.add(key=key, value={"string_value": value})
        yield message.SerializeToString()


def prompts(python: str) -> None:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        with daemon("--no-dashboard", python=python, folder=folder) as served:
            shares = [long_prompts(_PROMPTS_BYTES // 4, sender) for sender in range(4)]
            with measured(served, "ingest of long prompts"), ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda share: send(served.client.port, share), shares))
            _export(served, "export of them", Path(folder, "first"))
        with open_as_it_is(folder) as store:
            store.execute("UPDATE spans SET received_at = received_at - INTERVAL 1 YEAR")
        with daemon("--no-dashboard", python=python, folder=folder) as served:
            while served.rows(_UNARCHIVED)[0]["n"] and not served.client.about()["problems"]:
                time.sleep(1)
            print(f"start, and archiving of them: {peak_mb(served)} MB")
            print(f"  problems: {served.client.about()['problems']}")
            _export(served, "export of the archive", Path(folder, "second"))


def open_as_it_is(folder: str) -> duckdb.DuckDBPyConnection:
    """Opens any installation's store, without migrating it or merging its row groups."""
    return duckdb.connect(Home(Path(folder)).database, config={"max_vacuum_tasks": 0})


def _export(served: BenchDaemon, work: str, folder: Path) -> None:
    with measured(served, work):
        answer = json.loads(served.client.request("POST", "export", bytes(folder)))
    print(f"  {answer.get('error') or str(answer['rows']['spans']) + ' spans'}")


def queries(python: str) -> None:
    with daemon("--no-dashboard", python=python) as served:
        for sql in _HEAVY_QUERIES:
            with measured(served, sql):
                try:
                    answer = str(served.rows(sql))
                except FleetwardError as error:
                    answer = str(error)
            print(f"  {answer[:100]}; problems: {served.client.about()['problems']}")


def _field(tag: int, content: bytes) -> bytes:
    """A protobuf field, with its length as a varint of four bytes."""
    length = bytes(len(content) >> shift & 0x7F | 0x80 * (shift < 21) for shift in (0, 7, 14, 21))
    return bytes([tag]) + length + content


def empty_spans(python: str) -> None:
    protobuf = _field(0x0A, _field(0x12, b"\x12\x00" * 8_000_000))
    in_json = b'{"resourceSpans":[{"scopeSpans":[{"spans":[' + b"{}," * 5_300_000 + b"{}]}]}]}"
    for kind, body in (("x-protobuf", protobuf), ("json", in_json)):
        for encoding, content in (("identity", body), ("gzip", gzip.compress(body))):
            headers = {"Content-Type": f"application/{kind}", "Content-Encoding": encoding}
            with (
                daemon("--no-dashboard", python=python) as served,
                closing(HTTPConnection("127.0.0.1", served.client.port)) as connection,
            ):
                with measured(served, f"16 MB of empty spans, {kind}, {encoding}"):
                    connection.request("POST", "/v1/traces", content, headers)
                    status = connection.getresponse().status
                print(f"  status {status}")


def main() -> None:
    works = {work.__name__: work for work in (prompts, queries, empty_spans)}
    parser = argparse.ArgumentParser()
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--only", choices=works)
    options = parser.parse_args()
    for name in [options.only] if options.only else works:
        works[name](options.python)


if __name__ == "__main__":
    main()
