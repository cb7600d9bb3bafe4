"""200 means committed: through kills, a stop and a disk that takes no more."""

import random
import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import grpc
import psutil
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from fleetward_store.database import Database
from tests.support import otlp, wait_until
from tests.support.intake import LOGS_EXPORT, column, intake_process

pytestmark = pytest.mark.integration

RECORDS = 20
TABLES = {"traces": "spans", "logs": "logs", "metrics": "metrics"}


def request(kind, label):
    """Records whose scope is the label, so that each can be traced to its request."""
    now = time.time_ns()
    if kind == "logs":
        message = ExportLogsServiceRequest()
        group = message.resource_logs.add().scope_logs.add(scope={"name": label})
        for n in range(RECORDS):
            group.log_records.add(time_unix_nano=now + n)
        return message.SerializeToString()
    if kind == "metrics":
        points = [{"timeUnixNano": now + n, "asInt": n} for n in range(RECORDS)]
        group = {"scope": {"name": label}, "metrics": [{"gauge": {"dataPoints": points}}]}
        return {"resourceMetrics": [{"scopeMetrics": [group]}]}
    document = otlp.traces(*(otlp.tool_span(at=now / 1e9) for _ in range(RECORDS)))
    document["resourceSpans"][0]["scopeSpans"][0]["scope"] = {"name": label}
    return document


class Sender:
    """Sends without a pause, and sends again whatever was not acknowledged. Logs go by gRPC."""

    def __init__(self, kind, name):
        self.kind, self.name = kind, name
        self.acknowledged, self.unanswered, self.retries = [], None, 0

    def run(self, daemon, stopping):
        with grpc.insecure_channel(f"127.0.0.1:{daemon.grpc_port}") as channel:
            self.retries += self.unanswered is not None
            while self.unanswered or not stopping.is_set():
                label = f"{self.name}-{len(self.acknowledged)}"
                self.unanswered = self.unanswered or request(self.kind, label)
                if not self._delivered(daemon, channel):
                    return
                self.acknowledged.append(label)
                self.unanswered = None

    def _delivered(self, daemon, channel):
        with suppress(OSError, HTTPException, grpc.RpcError):
            if self.kind == "logs":
                return channel.unary_unary(LOGS_EXPORT)(self.unanswered, timeout=60) == b""
            return otlp.send(daemon.port, f"/v1/{self.kind}", self.unanswered).status == 200
        return False


def senders():
    return [Sender(kind, f"{kind}{n}") for kind in TABLES for n in range(2)]


def load_until(fleet, ending, seconds=0.0):
    """Start a daemon, and end it once every sender is under way. Returns its exit status."""
    with intake_process() as daemon, ThreadPoolExecutor(len(fleet)) as pool:
        before = [len(sender.acknowledged) for sender in fleet]
        stopping = threading.Event()
        runs = [pool.submit(sender.run, daemon, stopping) for sender in fleet]
        try:
            wait_until(
                lambda: all(len(s.acknowledged) > n for s, n in zip(fleet, before, strict=True))
            )
            time.sleep(seconds)  # chooses the moment, and waits for nothing
            if ending:
                daemon.send_signal(ending)
                daemon.wait(60)
        finally:
            stopping.set()
        for run in runs:
            run.result()
        return daemon.poll()


def stored(home):
    with Database(home.database, read_only=True) as database:
        counts = {
            row["scope"]: row["n"]
            for table in TABLES.values()
            for row in database.read(
                f"SELECT scope, count(*) n FROM {table} GROUP BY 1"
            ).to_pylist()
        }
        assert column(database, "SELECT count(*) FROM spans") == column(
            database, "SELECT count(*) FROM events WHERE kind = 'tool_call'"
        )
    return counts


def acknowledged(fleet):
    return {label: RECORDS for sender in fleet for label in sender.acknowledged}


def test_twenty_kills_under_load_lose_nothing_and_double_nothing(home):
    moments, fleet = random.Random(3), senders()
    for _ in range(20):
        assert load_until(fleet, signal.SIGKILL, moments.uniform(0, 0.3)) == -signal.SIGKILL
    load_until(fleet, None)
    assert sum(sender.retries for sender in fleet) >= 20
    assert stored(home) == acknowledged(fleet)


def test_sigterm_answers_every_request_that_it_took(home):
    fleet = senders()
    assert load_until(fleet, signal.SIGTERM) == 0
    assert stored(home) == acknowledged(fleet)


def bulky(number):
    noise = random.Random(number)
    return otlp.traces(*(otlp.span("x", noise=noise.randbytes(1500).hex()) for _ in range(600)))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.parametrize("failing", ["log", "checkpoint"])
def test_a_full_disk_gives_503_and_the_daemon_recovers_by_itself(home, failing):
    """A failed checkpoint is the worse: DuckDB then refuses everything until it is reopened."""
    with intake_process() as daemon:
        sent = 0

        def send(body):
            nonlocal sent
            response = otlp.send(daemon.port, "/v1/traces", body)
            sent += response.status == 200
            assert sent < 60
            return response

        limit = 3 * 2**20
        if failing == "checkpoint":  # the log, which is emptied at 16 MiB, has to fit the limit
            while (limit := home.database.stat().st_size) < 19 * 2**20:
                assert send(bulky(sent)).status == 200
        process = psutil.Process(daemon.pid)
        process.rlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        while (response := send(refused := bulky(sent))).status == 200:
            pass
        assert (response.status, response.getheader("Retry-After")) == (503, "1")
        assert b"File too large" in response.content

        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert send(refused).status == 200
        if failing == "checkpoint":  # another thread writes the log, so wait for the line
            assert any("opened again" in line for line in daemon.stdout)
        daemon.kill()
        assert "opened again" not in daemon.stdout.read()
    with Database(home.database) as database:
        assert column(database, "SELECT count(*) FROM spans") == [600 * sent]
