"""Sends the watcher's reports through the OpenTelemetry SDK, into the same ingest as any OTLP."""

import socket
from collections.abc import Sequence
from dataclasses import asdict

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.metrics import Counter, MeterProvider
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from fleetward_collector.dialects.base import HOST_ATTRIBUTE
from fleetward_collector.dialects.pane import PREFIX
from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp.from_protobuf import decode_metrics, decode_traces
from fleetward_collector.recent import Recent
from fleetward_collector.terminal.tracker import Report
from fleetward_core.events import EventKind, Origin
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE, Activity

_METRICS_EVERY_S = 60


class PaneExporter:
    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        resource = Resource({"service.name": "fleetward", HOST_ATTRIBUTE: socket.gethostname()})

        self._spans = InMemorySpanExporter()
        traces = TracerProvider(sampler=ALWAYS_ON, resource=resource, shutdown_on_exit=False)
        traces.add_span_processor(SimpleSpanProcessor(self._spans))
        self._tracer = traces.get_tracer(__name__)

        self._metrics = InMemoryMetricReader({Counter: AggregationTemporality.DELTA})
        meters = MeterProvider([self._metrics], resource=resource, shutdown_on_exit=False)
        meter = meters.get_meter(__name__)
        self._time = meter.create_counter(f"{PREFIX}time", "s", "Time spent in each activity")
        self._news = meter.create_counter(f"{PREFIX}news", "1", "Reports of new output, by kind")
        self._output = meter.create_counter(f"{PREFIX}output", "{character}", "New text, by kind")
        self._cpu = meter.create_gauge(f"{PREFIX}cpu.time", "s", "Used by the process tree")
        self._io = meter.create_gauge(f"{PREFIX}io", "By", "Read and written by the process tree")
        self._memory = meter.create_gauge(f"{PREFIX}memory", "By", "Resident in the process tree")
        self._metrics_sent_at = 0.0
        self._conversations: Recent[str] = Recent()
        self._activities: dict[str, Activity] = {}

    def __call__(self, reports: Sequence[Report]) -> dict[str, str]:
        """Returns the conversations that bound telemetry has newly named, by instance."""
        if not reports:
            return {}
        for report in reports:
            self._record_span(report)
            self._record_metrics(report)
        batch = decode_traces(encode_spans(self._spans.get_finished_spans())).batch
        self._spans.clear()
        if reports[-1].at - self._metrics_sent_at >= _METRICS_EVERY_S:
            self._metrics_sent_at = reports[-1].at
            if collected := self._metrics.get_metrics_data():
                batch.extend(decode_metrics(encode_metrics(collected)).batch)
        self._ingest.submit(batch, Origin.PANE).result()
        named = {
            event.instance: event.conversation
            for event in batch.events
            if event.conversation and event.conversation != self._conversations.get(event.instance)
        }
        for instance, conversation in named.items():
            self._conversations.put(instance, conversation)
        return named

    def _record_span(self, report: Report) -> None:
        """The span runs from the report before to this one, and tells how things stand now."""
        values = {"client": report.client, "folder": report.folder, **asdict(report.condition)}
        values["activity"] = report.condition.activity.value
        attributes = {PREFIX + key: value for key, value in values.items() if value is not None}
        span = self._tracer.start_span(
            f"{PREFIX}reading",
            Context(),
            attributes={INSTANCE_ATTRIBUTE: report.instance, **attributes},
            start_time=_nanoseconds(report.since),
        )
        for kind, at in report.news.items():
            size = {"size": report.sizes[kind]} if report.sizes[kind] else None
            span.add_event(kind.value, size, _nanoseconds(at))
        if report.question:
            span.add_event(
                EventKind.QUESTION.value, {"message": report.question}, _nanoseconds(report.at)
            )
        span.end(_nanoseconds(report.at))

    def _record_metrics(self, report: Report) -> None:
        owner = {INSTANCE_ATTRIBUTE: report.instance}
        if activity := self._activities.pop(report.instance, None):
            self._time.add(report.at - report.since, {**owner, "activity": activity.value})
        if report.condition.activity != Activity.EXITED:
            self._activities[report.instance] = report.condition.activity
        for kind in report.news:
            self._news.add(1, {**owner, "kind": kind.value})
        for kind, size in (+report.sizes).items():
            self._output.add(size, {**owner, "kind": kind.value})
        if report.usage:
            self._cpu.set(report.usage.cpu_s, owner)
            self._io.set(report.usage.io_bytes, owner)
            self._memory.set(report.usage.memory_bytes, owner)


def _nanoseconds(at: float) -> int:
    return round(at * 1e9)
