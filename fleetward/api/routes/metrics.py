"""Serves the KPIs and the daemon's health to Prometheus.

It asks for no token, so that a scraper need not hold the one that can steer agents. For that reason
no label names an instance or holds an agent's text.
"""

import asyncio
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import psutil
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import Metric
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from fleetward.api.views.kpis import Period
from fleetward.api.views.source import Scope, ViewContext
from fleetward.api.views.status_bar import needs_you, pulse
from fleetward.daemon.health import Health
from fleetward.daemon.intake import Intake
from fleetward_core.formatting import pauses
from fleetward_core.problems import FailureLog
from fleetward_core.version import __version__
from fleetward_core.vocabulary import State

_KEPT_S = 5  # so that nobody can keep the store busy by asking
_STORE_WAIT_S = 5  # half of Prometheus's default scrape timeout
_UNITS = {"seconds": "seconds", "share": "ratio"}
_TOTALS = {
    "tool_calls": "Tool calls",
    "tool_failures": "Tool calls that failed",
    "input_tokens": "Tokens that models read",
    "output_tokens": "Tokens that models wrote",
    "cost_usd": "Cost in US dollars, reported or estimated",
}

Queues = Mapping[str, Callable[[], int]]

log = logging.getLogger(__name__)


def _topology(
    name: str,
    meaning: str,
    values: float | Mapping[Any, float | None] | None,
    labels: tuple[str, ...] = (),
) -> Metric:
    """A figure with no data has no sample."""
    is_counter = name.endswith("_total")
    topology = Metric(
        f"fleetward_{name}".removesuffix("_total"), meaning, "counter" if is_counter else "gauge"
    )
    for key, value in (values if isinstance(values, Mapping) else {(): values}).items():
        if value is not None:
            topology.add_sample(f"fleetward_{name}", dict(zip(labels, key, strict=True)), value)
    return topology


def _by_label(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    return _topology(name, meaning, {(key,): value for key, value in values.items()}, (label,))


class _Collector:
    def __init__(self, source: ViewContext, health: Health, intake: Intake, queues: Queues) -> None:
        self._source = source
        self._sources = health.sources
        self._intake = intake
        self._queues = queues
        self._lock = threading.Lock()
        self._reader = ThreadPoolExecutor(1, "metrics")
        self._reading: Future[list[Metric] | None] | None = None
        self._read_at = -math.inf
        self._failure_log = FailureLog(log)

    def collect(self) -> Iterator[Metric]:
        stored = self._stored()
        yield from self._health()
        yield from self._telemetry()
        yield _topology("store_readable", "Whether the store answered in time", stored is not None)
        yield from stored or ()

    def _stored(self) -> list[Metric] | None:
        """None if the store fails or is slow, which must not hold up the other figures."""
        with self._lock:
            reading = self._reading
            if reading is None or (reading.done() and time.monotonic() - self._read_at > _KEPT_S):
                reading = self._reading = self._reader.submit(self._read)
        with suppress(TimeoutError):
            return reading.result(_STORE_WAIT_S)
        return None

    def _read(self) -> list[Metric] | None:
        try:
            return [*self._fleet(), *self._kpis()]
        except Exception as error:
            self._failure_log.record("/metrics cannot read the store", error)
            return None
        finally:
            self._read_at = time.monotonic()

    def _telemetry(self) -> Iterator[Metric]:
        ingest, receiver = self._intake.ingest, self._intake.receiver
        for name, meaning, label, counters in (
            ("records_accepted", "Records that were committed", "signal", ingest.accepted),
            ("records_refused", "Records that could not be stored", "signal", ingest.refused),
            ("records_dropped", "Records that were discarded", "reason", receiver.dropped),
            (
                "requests_refused",
                "OTLP requests refused whole",
                "reason",
                receiver.refused_requests,
            ),
        ):
            yield _by_label(f"{name}_total", meaning, label, counters.read())
        if forwarder := self._intake.forwarder:
            meaning, counts = "Requests that were never forwarded", forwarder.dropped()
            yield _by_label("forwards_dropped_total", meaning, "reason", counts)
        depths = {name: depth() for name, depth in self._queues.items()}
        yield _by_label("queue_depth", "Items that wait in a queue", "queue", depths)
        yield _topology("receiving_bytes", "Memory of the requests under way", receiver.room.taken)

    def _health(self) -> Iterator[Metric]:
        source, live, process = self._source, self._source.live, psutil.Process()
        assert live
        now = pulse(source, Scope(source.queries.clock()))
        facts = {(__version__, str(now["mode"])): 1}
        yield _topology("info", "Its version and mode", facts, ("version", "mode"))
        failing = {part: bool(problems) for part, problems in self._sources().items()}
        yield _topology("failing_parts", "Parts of the daemon that fail", sum(failing.values()))
        yield _by_label("part_failing", "Whether this part fails", "part", failing)
        yield _topology(
            "paused", "Whether acting is paused for all", pauses.holds_all(now["paused"])
        )
        yield _topology("last_tick_timestamp_seconds", "When the last tick ended", live.ticked_at)
        yield _topology("last_tick_duration_seconds", "How long it took", live.tick_took_s)
        with suppress(OSError):  # a deleted home is among the failing parts
            yield _topology("store_bytes", "The store's file", source.home.database.stat().st_size)
        # The library's own figures of the process need Linux.
        yield _topology("cpu_seconds_total", "CPU time of the daemon", sum(process.cpu_times()[:2]))
        yield _topology("resident_memory_bytes", "Memory of the daemon", process.memory_info().rss)

    def _fleet(self) -> Iterator[Metric]:
        source = self._source
        watched = [row for row in source.queries.instances() if not row["imported"]]
        states = Counter(source.queries.status_row(r)["state"] for r in watched if r["is_open"])
        yield _topology(
            "instances", "Open instances", {(s.value,): states[s] for s in State}, ("state",)
        )
        yield _topology("needs_you", "Incidents that wait for a person", len(needs_you(source)))
        counts = source.rows(
            """SELECT kind, count(*) AS total, count(*) FILTER (closed_at IS NULL) AS open
               FROM incidents WHERE NOT imported GROUP BY kind"""
        )
        for name, key in (("incidents_total", "total"), ("open_incidents", "open")):
            by_kind = {(row["kind"],): row[key] for row in counts}
            yield _topology(name, f"Incidents, {key}", by_kind, ("kind",))
        # A child stops telling of an instance that is long gone, and a counter may never fall.
        own = [row for row in watched if not row["is_elsewhere"]]
        for key, meaning in _TOTALS.items():
            yield _topology(f"{key}_total", meaning, sum(row[key] or 0 for row in own))

    def _kpis(self) -> Iterator[Metric]:
        kpis = Period.load(self._source, 0, None).kpis()
        for kpi in kpis:
            yield _topology(f"{kpi['name']}_{_UNITS[kpi['unit']]}", kpi["label"], kpi["value"])
        for key, meaning in (
            ("target", "Its target"),
            ("samples", "How many it rests on"),
            ("met", "Whether it meets its target, counting the incidents that it leaves out"),
            ("unrecovered", "Incidents that it leaves out because they did not recover"),
        ):
            yield _topology(f"kpi_{key}", meaning, {(k["name"],): k[key] for k in kpis}, ("kpi",))


def metrics_route(source: ViewContext, health: Health, intake: Intake, queues: Queues) -> Route:
    collector = _Collector(source, health, intake, queues)

    async def endpoint(_: Request) -> Response:
        # Not in Starlette's pool, which requests that wait for the store can fill.
        content = await asyncio.to_thread(generate_latest, collector)
        return Response(content, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return Route("/metrics", endpoint)
