"""Stores pane reports as spans and metrics, through the same ingest as any OTLP."""

import logging
import socket
from collections.abc import Sequence
from dataclasses import asdict

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.dialects.base import HOST_ATTRIBUTE
from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp.request import ResourceScope
from fleetward_collector.own_records import own_span
from fleetward_collector.panes.dialect import PREFIX
from fleetward_collector.panes.metrics import PaneMetrics
from fleetward_collector.panes.open_instances import OpenInstances
from fleetward_collector.panes.tracker import PaneReport
from fleetward_core.events import EventKind, Origin
from fleetward_core.records import Attributes, Batch, MetricPoint, Span
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE

MAX_QUEUED = 10_000

_BATCH_SIZE = 500  # bounds the work that each failed attempt wastes

log = logging.getLogger(__name__)


class PaneExporter:
    def __init__(self, ingest: Ingest, open_instances: OpenInstances | None = None) -> None:
        self._ingest = ingest
        self._open_instances = open_instances or OpenInstances()
        resource = {"service.name": "fleetward", HOST_ATTRIBUTE: socket.gethostname()}
        self._source = ResourceScope(resource, __name__)
        self._metrics = PaneMetrics(self._source)
        # A span keeps its id from one attempt to the next, so it is stored only once.
        self._queue: list[tuple[PaneReport, Span]] = []
        self._points: list[MetricPoint] = []
        self._conversations: BoundedMap[str] = BoundedMap()

    def __call__(self, reports: Sequence[PaneReport]) -> dict[str, str]:
        """Returns the conversations that bound telemetry has newly named, by instance.

        If the store fails, this raises, and the next call sends the reports again.
        """
        for report in reports:
            self._queue.append((report, self._span(report)))
            self._metrics.record(report)
        if len(self._queue) > MAX_QUEUED:
            self._drop_oldest()
        if reports and not self._points:
            self._points = self._metrics.collect(reports[-1].at)
        named: dict[str, str] = {}
        while self._queue:
            named |= self._store_batch()
        for instance, conversation in named.items():
            self._conversations.put(instance, conversation)
        return named

    def _store_batch(self) -> dict[str, str]:
        sent = self._queue[:_BATCH_SIZE]
        batch = Batch(spans=[span for _, span in sent], metrics=list(self._points))
        self._ingest.submit(batch, Origin.PANE).result()
        self._queue, self._points = self._queue[_BATCH_SIZE:], []
        self._open_instances.note([report for report, _ in sent])
        return {
            event.instance: event.conversation
            for event in batch.events
            if event.conversation and event.conversation != self._conversations.get(event.instance)
        }

    def _drop_oldest(self) -> None:
        """Halves the queue. Each instance's latest report goes last, as it may tell of a crash."""
        latest = {report.instance: place for place, (report, _) in enumerate(self._queue)}
        spared = set(latest.values())
        ranked = sorted(range(len(self._queue)), key=lambda place: place in spared)
        kept = sorted(ranked[-(MAX_QUEUED // 2) :])
        log.warning("%d old pane reports could not be stored", len(ranked) - len(kept))
        self._queue = [self._queue[place] for place in kept]

    def _span(self, report: PaneReport) -> Span:
        """The span runs from the report before to this one, and tells how things stand now."""
        values = {"client": report.client, "folder": report.folder, **asdict(report.condition)}
        values["activity"] = report.condition.activity.value
        attributes = {PREFIX + key: value for key, value in values.items()}
        events = [
            _event(kind, at, {"size": report.sizes[kind]} if report.sizes[kind] else {})
            for kind, at in report.news.items()
        ]
        if report.question:
            events.append(_event(EventKind.QUESTION, report.at, {"message": report.question}))
        attributes = {INSTANCE_ATTRIBUTE: report.instance, **attributes}
        name = f"{PREFIX}reading"
        return own_span(self._source, name, report.since, report.at, attributes, events)


def _event(kind: EventKind, at: float, attributes: Attributes) -> Attributes:
    return {"name": kind.value, "time": at, "attributes": attributes}
