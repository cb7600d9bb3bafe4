"""Serves the KPIs and the daemon's health to Prometheus.

It asks for no token, so that a scraper need not hold the one that can steer agents. For that reason
no label names an instance or holds an agent's text.
"""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import Any

import psutil
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import Metric
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from fleetward import __version__
from fleetward.views.kpis import Period
from fleetward.views.pulse import needs_you, pulse
from fleetward.views.source import Scope, Source
from fleetward_core import pauses
from fleetward_core.errors import FleetwardError
from fleetward_core.vocabulary import State

_KEPT_S = 5  # so that nobody can keep the store busy by asking
_UNITS = {"seconds": "seconds", "share": "ratio"}
_TOTALS = {
    "tool_calls": "Tool calls",
    "tool_failures": "Tool calls that failed",
    "input_tokens": "Tokens that models read",
    "output_tokens": "Tokens that models wrote",
    "cost_usd": "Cost in US dollars, reported or estimated",
}


def _family(
    name: str,
    meaning: str,
    values: float | Mapping[Any, float | None] | None,
    labels: tuple[str, ...] = (),
) -> Metric:
    """A figure with no data has no sample."""
    is_counter = name.endswith("_total")
    family = Metric(
        f"fleetward_{name}".removesuffix("_total"), meaning, "counter" if is_counter else "gauge"
    )
    for key, value in (values if isinstance(values, Mapping) else {(): values}).items():
        if value is not None:
            family.add_sample(f"fleetward_{name}", dict(zip(labels, key, strict=True)), value)
    return family


class _Collector:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._lock = threading.Lock()
        self._kept: list[Metric] = []
        self._kept_at = -math.inf

    def collect(self) -> Iterator[Metric]:
        yield from self._health()
        with self._lock:
            if time.monotonic() - self._kept_at > _KEPT_S:
                self._kept, self._kept_at = [*self._fleet(), *self._kpis()], time.monotonic()
        yield from self._kept

    def _health(self) -> Iterator[Metric]:
        source, live, process = self._source, self._source.live, psutil.Process()
        assert live
        now = pulse(source, Scope(source.reports.clock()))
        facts = {(__version__, str(now["mode"])): 1}
        yield _family("info", "Its version and mode", facts, ("version", "mode"))
        yield _family("failing_parts", "Parts of the daemon that fail", len(now["problems"]))
        yield _family("paused", "Whether acting is paused for all", pauses.holds_all(now["paused"]))
        yield _family("last_tick_timestamp_seconds", "When the last tick ended", live.ticked_at)
        yield _family("last_tick_duration_seconds", "How long it took", live.tick_took_s)
        yield _family("store_bytes", "The store's file", source.home.database.stat().st_size)
        # The library's own figures of the process need Linux.
        yield _family("cpu_seconds_total", "CPU time of the daemon", sum(process.cpu_times()[:2]))
        yield _family("resident_memory_bytes", "Memory of the daemon", process.memory_info().rss)

    def _fleet(self) -> Iterator[Metric]:
        source = self._source
        watched = [row for row in source.reports.instances() if not row["imported"]]
        states = Counter(source.reports.status_row(r)["state"] for r in watched if r["is_open"])
        yield _family(
            "instances", "Open instances", {(s.value,): states[s] for s in State}, ("state",)
        )
        yield _family("needs_you", "Incidents that wait for a person", len(needs_you(source)))
        counts = source.rows(
            """SELECT kind, count(*) AS total, count(*) FILTER (closed_at IS NULL) AS open
               FROM incidents WHERE NOT imported GROUP BY kind"""
        )
        for name, key in (("incidents_total", "total"), ("open_incidents", "open")):
            by_kind = {(row["kind"],): row[key] for row in counts}
            yield _family(name, f"Incidents, {key}", by_kind, ("kind",))
        # A child stops telling of an instance that is long gone, and a counter may never fall.
        own = [row for row in watched if not row["is_elsewhere"]]
        for key, meaning in _TOTALS.items():
            yield _family(f"{key}_total", meaning, sum(row[key] or 0 for row in own))

    def _kpis(self) -> Iterator[Metric]:
        kpis = Period.load(self._source, 0, None).kpis()
        for kpi in kpis:
            yield _family(f"{kpi['name']}_{_UNITS[kpi['unit']]}", kpi["label"], kpi["value"])
        for key, meaning in (("target", "Its target"), ("samples", "How many it rests on")):
            yield _family(f"kpi_{key}", meaning, {(k["name"],): k[key] for k in kpis}, ("kpi",))


def metrics_route(source: Source) -> Route:
    collector = _Collector(source)

    def endpoint(_: Request) -> Response:  # not async, so it runs in a thread
        try:
            return Response(generate_latest(collector), media_type=CONTENT_TYPE_PLAIN_0_0_4)
        except FleetwardError:
            return PlainTextResponse("not well; see its log\n", HTTPStatus.SERVICE_UNAVAILABLE)

    return Route("/metrics", endpoint)
