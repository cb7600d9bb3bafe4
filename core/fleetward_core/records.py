"""Decoded OpenTelemetry records. Each is one row of the `spans`, `logs` or `metrics` table."""

from dataclasses import dataclass, field
from typing import Any

from fleetward_core.events import TelemetryEvent

Attributes = dict[str, Any]

STATUS_ERROR = 2
SPAN_KIND_SERVER, SPAN_KIND_CONSUMER = 2, 5


@dataclass(slots=True, kw_only=True)
class Record:
    """The fields that spans, logs and metric points share."""

    id: int  # the same when an exporter sends the record again
    occurred_at: float  # for a span, its end
    received_at: float = 0.0
    service: str | None
    scope: str
    name: str
    attributes: Attributes
    resource: Attributes


@dataclass(slots=True, kw_only=True)
class Span(Record):
    trace_id: str
    span_id: str
    parent_span_id: str | None
    kind: int
    started_at: float
    status_code: int
    status_message: str
    events: list[Attributes]
    links: list[Attributes]


@dataclass(slots=True, kw_only=True)
class Log(Record):
    trace_id: str | None
    span_id: str | None
    severity: int
    body: Any


@dataclass(slots=True, kw_only=True)
class MetricPoint(Record):
    type: str
    unit: str
    temporality: int | None  # 1 is delta, 2 is cumulative
    monotonic: bool | None = None  # of a sum
    started_at: float | None
    value: float | None  # for a histogram or a summary, its sum
    count: int | None
    distribution: Attributes | None


@dataclass(slots=True)
class Batch:
    """Records and their events, which are stored in one transaction."""

    spans: list[Span] = field(default_factory=list)
    logs: list[Log] = field(default_factory=list)
    metrics: list[MetricPoint] = field(default_factory=list)
    events: list[TelemetryEvent] = field(default_factory=list)

    @property
    def records(self) -> list[Record]:
        return [*self.spans, *self.logs, *self.metrics]

    def extend(self, other: "Batch") -> None:
        self.spans += other.spans
        self.logs += other.logs
        self.metrics += other.metrics
        self.events += other.events
