"""Stores the pane watcher's reports as spans and metrics, through the same ingest as OTLP."""

import logging
import socket
from collections.abc import Sequence
from dataclasses import asdict

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.dialects.base import HOST_ATTRIBUTE
from fleetward_collector.ingest import Ingest
from fleetward_collector.own_records import DAEMON_RESOURCE, RecordBuilder
from fleetward_collector.panes.dialect import PREFIX
from fleetward_collector.panes.metrics import PaneMetrics
from fleetward_collector.panes.open_instances import OpenInstances
from fleetward_collector.panes.tracker import PaneReport
from fleetward_core.events import EventKind, Origin
from fleetward_core.records import Attributes, Batch, MetricPoint, Span
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE

MAX_QUEUED = 10_000

_SCOPE = "fleetward_collector.terminal.export"  # stored with every record, so it never changes
_BATCH_SIZE = 500  # bounds the work that each failed attempt wastes

log = logging.getLogger(__name__)


class PaneExporter:
    """Called with each round of pane reports. It keeps those that could not be stored yet."""

    def __init__(self, ingest: Ingest, open_instances: OpenInstances | None = None) -> None:
        self._ingest = ingest
        self._open_instances = open_instances or OpenInstances()
        resource = {**DAEMON_RESOURCE, HOST_ATTRIBUTE: socket.gethostname()}
        self._records = RecordBuilder(_SCOPE, resource)
        self._metrics = PaneMetrics(self._records)
        # A span keeps its id from one attempt to the next, so it is stored only once.
        self._queue: list[tuple[PaneReport, Span]] = []
        self._points: list[MetricPoint] = []
        self._conversations: BoundedMap[str] = BoundedMap()

    def __call__(self, reports: Sequence[PaneReport]) -> dict[str, str]:
        """Stores the reports. Returns each instance's conversation id, where that has changed.

        If the store fails, this raises, and the next call sends the reports again.
        """
        for report in reports:
            self._queue.append((report, self._span(report)))
            self._metrics.record(report)
        if len(self._queue) > MAX_QUEUED:
            self._drop_oldest()
        if reports and not self._points:
            self._points = self._metrics.collect(reports[-1].at)
        changed: dict[str, str] = {}
        while self._queue:
            changed |= self._store_batch()
        for instance, conversation in changed.items():
            self._conversations.put(instance, conversation)
        return changed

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
        """Halves the queue. An instance's latest report may show a crash, so it goes last."""
        latest = {report.instance: place for place, (report, _) in enumerate(self._queue)}
        spared = set(latest.values())
        ranked = sorted(range(len(self._queue)), key=lambda place: place in spared)
        kept = sorted(ranked[-(MAX_QUEUED // 2) :])
        log.warning("%d old pane reports could not be stored", len(ranked) - len(kept))
        self._queue = [self._queue[place] for place in kept]

    def _span(self, report: PaneReport) -> Span:
        """The span runs from the previous report to this one, and holds the current condition."""
        values = {"client": report.client, "folder": report.folder, **asdict(report.condition)}
        values["activity"] = report.condition.activity.value
        attributes = {PREFIX + key: value for key, value in values.items()}
        events = [
            _event(kind, at, {"size": report.sizes[kind]} if report.sizes[kind] else {})
            for kind, at in report.new_output.items()
        ]
        if report.question:
            events.append(_event(EventKind.QUESTION, report.at, {"message": report.question}))
        attributes = {INSTANCE_ATTRIBUTE: report.instance, **attributes}
        name = f"{PREFIX}reading"
        return self._records.span(name, report.since, report.at, attributes, events)


def _event(kind: EventKind, at: float, attributes: Attributes) -> Attributes:
    return {"name": kind.value, "time": at, "attributes": attributes}
