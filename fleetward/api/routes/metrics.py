"""Serves the KPIs and the daemon's health to Prometheus, at `/metrics`.

On loopback the route needs no token, so that a scraper need not hold the one that can control
agents. For that reason no label names an instance or holds a task, a command or a result.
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
from typing import Any, NamedTuple, Protocol

import psutil
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import Metric
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from fleetward.api.auth import TokenOnly
from fleetward.api.selection import Selection
from fleetward.api.usage import LABELS, Usage
from fleetward.api.views.context import Scope, ViewContext
from fleetward.api.views.kpis import KpiPeriod
from fleetward.api.views.status_bar import daemon_status, needs_you
from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp.forward import Forwarder
from fleetward_collector.otlp.receiver import Receiver
from fleetward_core.formatting import pauses
from fleetward_core.home import Home
from fleetward_core.problems import FailureLog, Problem
from fleetward_core.version import __version__
from fleetward_core.vocabulary import State

_CACHE_S = 5  # so that frequent scrapes cannot keep the store busy
_STORE_WAIT_S = 5  # half of Prometheus's default scrape timeout
_UNITS = {"seconds": "seconds", "share": "ratio"}
_MEANINGS = {
    "tool_calls": "Tool calls",
    "tool_failures": "Tool calls that failed",
    "model_calls": "Model calls",
    "input_tokens": "Tokens that models read",
    "output_tokens": "Tokens that models wrote",
    "cost_usd": "Cost in US dollars, reported or estimated",
}

Queues = Mapping[str, Callable[[], int]]

log = logging.getLogger(__name__)


class HealthChecks(Protocol):
    """Reports the current problems of each part of the daemon."""

    def sources(self) -> dict[str, list[Problem]]: ...


class TelemetryPipeline(Protocol):
    """The parts that receive, store and forward telemetry, and count it."""

    @property
    def receiver(self) -> Receiver: ...
    @property
    def ingest(self) -> Ingest: ...
    @property
    def forwarder(self) -> Forwarder | None: ...


class _KindCounts(NamedTuple):
    kind: str
    total: int
    open: int


def _metric(
    name: str,
    meaning: str,
    values: float | Mapping[Any, float | None] | None,
    labels: tuple[str, ...] = (),
) -> Metric:
    """A counter if the name ends in `_total`, or else a gauge. A value of None has no sample."""
    is_counter = name.endswith("_total")
    family = Metric(
        f"fleetward_{name}".removesuffix("_total"), meaning, "counter" if is_counter else "gauge"
    )
    for key, value in (values if isinstance(values, Mapping) else {(): values}).items():
        if value is not None:
            family.add_sample(f"fleetward_{name}", dict(zip(labels, key, strict=True)), value)
    return family


def _by_label(name: str, meaning: str, label: str, values: Mapping[str, float | None]) -> Metric:
    return _metric(name, meaning, {(key,): value for key, value in values.items()}, (label,))


class _Collector:
    """The `prometheus_client` collector. Figures from the store are cached and have a timeout."""

    def __init__(
        self, context: ViewContext, health: HealthChecks, intake: TelemetryPipeline, queues: Queues
    ) -> None:
        self._context = context
        self._problems_by_part = health.sources
        self._intake = intake
        self._queues = queues
        self._usage = Usage(context.queries)
        self._lock = threading.Lock()
        self._reader = ThreadPoolExecutor(1, "metrics")
        self._reading: Future[list[Metric] | None] | None = None
        self._read_at = -math.inf
        self._failure_log = FailureLog(log)

    def collect(self) -> Iterator[Metric]:
        stored = self._stored()
        yield from self._health()
        yield from self._telemetry()
        yield _metric("store_readable", "Whether the store answered in time", stored is not None)
        yield from stored or ()

    def _stored(self) -> list[Metric] | None:
        """The metrics from the store, or None if it fails or is slow, so the rest are served."""
        with self._lock:
            reading = self._reading
            if reading is None or (reading.done() and time.monotonic() - self._read_at > _CACHE_S):
                reading = self._reading = self._reader.submit(self._read)
        with suppress(TimeoutError):
            return reading.result(_STORE_WAIT_S)
        return None

    def _read(self) -> list[Metric] | None:
        try:
            return [*self._fleet(), *self._labelled(), *self._kpis()]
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
        yield _metric(
            "receiving_bytes",
            "Memory of the requests under way",
            receiver.memory_limiter.reserved_bytes,
        )

    def _health(self) -> Iterator[Metric]:
        context, live, process = self._context, self._context.live, psutil.Process()
        assert live
        status = daemon_status(context, Scope(context.queries.clock()))
        facts = {(__version__, str(status.mode)): 1}
        yield _metric("info", "Its version and mode", facts, ("version", "mode"))
        failing = {part: bool(problems) for part, problems in self._problems_by_part().items()}
        yield _metric("failing_parts", "Parts of the daemon that fail", sum(failing.values()))
        yield _by_label("part_failing", "Whether this part fails", "part", failing)
        yield _metric(
            "paused", "Whether acting is paused for all", pauses.is_fleet_paused(status.paused)
        )
        yield _metric("last_tick_timestamp_seconds", "When the last tick ended", live.ticked_at)
        yield _metric("last_tick_duration_seconds", "How long it took", live.tick_took_s)
        with suppress(OSError):  # a deleted home is among the failing parts
            yield _metric("store_bytes", "The store's file", context.home.database.stat().st_size)
        # prometheus_client's own process collector works only on Linux.
        yield _metric("cpu_seconds_total", "CPU time of the daemon", sum(process.cpu_times()[:2]))
        yield _metric("resident_memory_bytes", "Memory of the daemon", process.memory_info().rss)

    def _fleet(self) -> Iterator[Metric]:
        context = self._context
        states = Counter(status.state for status in context.queries.statuses())
        yield _metric(
            "instances", "Open instances", {(s.value,): states[s] for s in State}, ("state",)
        )
        yield _metric("needs_you", "Incidents that wait for a person", len(needs_you(context)))
        counts = context.rows(
            _KindCounts,
            """SELECT kind, count(*) AS total, count(*) FILTER (closed_at IS NULL) AS open
               FROM incidents WHERE NOT imported GROUP BY kind""",
        )
        yield _by_label(
            "incidents_total", "Incidents, total", "kind", {c.kind: c.total for c in counts}
        )
        yield _by_label(
            "open_incidents", "Incidents, open", "kind", {c.kind: c.open for c in counts}
        )
        # A child daemon stops reporting an instance that is long gone, and a counter must not fall.
        own = context.queries.instance_summary.catch_up(context.queries.database).live_counts
        for name, value in own.items():
            yield _metric(f"{name}_total", _MEANINGS[name], value)

    def _labelled(self) -> Iterator[Metric]:
        self._usage.catch_up()
        for name, values in self._usage.amounts.items():
            meaning = f"{_MEANINGS[name]}, since the daemon started"
            yield _metric(f"usage_{name}_total", meaning, values, LABELS)
        meaning = "Incidents, since the daemon started"
        yield _metric("usage_incidents_total", meaning, self._usage.incidents, (*LABELS, "kind"))

    def _kpis(self) -> Iterator[Metric]:
        kpis = KpiPeriod.load(self._context, 0, Selection()).kpis()
        for kpi in kpis:
            yield _metric(f"{kpi.name}_{_UNITS[kpi.unit]}", kpi.label, kpi.value)
        for name, meaning, values in (
            ("target", "Its target", {k.name: k.target for k in kpis}),
            ("samples", "How many it rests on", {k.name: k.samples for k in kpis}),
            (
                "met",
                "Whether it meets its target, counting the incidents that it leaves out",
                {k.name: k.met for k in kpis},
            ),
            (
                "unrecovered",
                "Incidents that it leaves out because they did not recover",
                {k.name: k.unrecovered for k in kpis},
            ),
        ):
            yield _by_label(f"kpi_{name}", meaning, "kpi", values)


def metrics_route(
    context: ViewContext, health: HealthChecks, intake: TelemetryPipeline, queues: Queues
) -> Route:
    collector = _Collector(context, health, intake, queues)

    async def endpoint(_: Request) -> Response:
        # Not in Starlette's pool, which requests that wait for the store can fill.
        content = await asyncio.to_thread(generate_latest, collector)
        return Response(content, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return Route("/metrics", endpoint)


def remote_metrics_route(route: Route, home: Home) -> Route:
    """The same route for other machines, which need its token."""
    check = Middleware(TokenOnly, home.metrics_token(), home.metrics_token_file.name)
    return Route(route.path, route.endpoint, middleware=[check])
