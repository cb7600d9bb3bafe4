"""Measures the intake: the cost of redaction, and the daemon's memory under a flood.

usage: python -m benchmarks.intake
"""

import os
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.daemon import BenchDaemon, daemon
from fleetward_collector.otlp.from_protobuf import decode_protobuf
from fleetward_store.database import Database
from fleetward_store.redaction import redact
from fleetward_store.rows import to_arrow

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
SENDERS = 64
ROUNDS, ROUND_S = 4, 10


def spans(count: int, attributes: int, size: int, secret_every: int = 0) -> bytes:
    message = ExportTraceServiceRequest()
    group = message.resource_spans.add().scope_spans.add()
    for number in range(count):
        ids = {"trace_id": os.urandom(16), "span_id": os.urandom(8)}
        span = group.spans.add(**ids, name="work", end_time_unix_nano=time.time_ns())
        for key in range(attributes):
            text = os.urandom(size // 2).hex()
            if secret_every and number % secret_every == key == 0:
                text = f"password={text}"
            span.attributes.add(key=f"app.field.{key}", value={"string_value": text})
    return message.SerializeToString()


def redaction_cost() -> None:
    with Database(None) as database:
        types = database.tables["spans"]
    for label, every in (("no secret", 0), ("a secret in 1 span of 100", 100)):
        rows = to_arrow(decode_protobuf("traces", spans(512, 12, 24, every)).batch.spans, types)
        started = time.process_time()
        for _ in range(100):
            redact(rows, types)
        print(f"redaction, {label}: {(time.process_time() - started) / 51_200 * 1e6:.1f} µs a span")


def flood(transport: str, port: int, body: bytes, until: float) -> Counter[str]:
    answers = Counter[str]()
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        while time.monotonic() < until:
            if transport == "grpc":
                answers[channel.unary_unary(EXPORT).future(body).code().name] += 1
            else:
                connection = HTTPConnection("127.0.0.1", port)
                connection.request(
                    "POST", "/v1/traces", body, {"Content-Type": "application/x-protobuf"}
                )
                answers[str(connection.getresponse().status)] += 1
                connection.close()
            time.sleep(1)  # as Retry-After asks
    return answers


def memory_under_flood(served: BenchDaemon) -> None:
    while not (grpc_ports := re.findall(r"gRPC on port (\d+)", served.output())):
        time.sleep(0.1)
    ports = {"http": served.client.port, "grpc": int(grpc_ports[0])}
    print(f"at rest: {served.process.memory_info().rss >> 20} MiB")
    for _ in range(ROUNDS):
        body, until, peak = spans(1500, 1, 10_000), time.monotonic() + ROUND_S, 0
        with ThreadPoolExecutor(SENDERS) as pool:
            runs = [
                pool.submit(flood, transport, port, body, until)
                for transport, port in [*ports.items()] * (SENDERS // 2)
            ]
            while not all(run.done() for run in runs):
                peak = max(peak, served.process.memory_info().rss)
                time.sleep(0.02)
        answers = sum((run.result() for run in runs), Counter[str]())
        print(f"{SENDERS} senders of {len(body) >> 20} MiB: {peak >> 20} MiB, {dict(answers)}")


if __name__ == "__main__":
    redaction_cost()
    with daemon("--no-dashboard") as running:
        memory_under_flood(running)
