"""Builds the spans, logs, metric points and events that fleetward makes itself.

OpenTelemetry's SDK is not used, since the user's `OTEL_*` variables could limit or disable it.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fleetward_collector.otlp.request import content_id
from fleetward_core.events import EventKind, Origin, TelemetryEvent, digest
from fleetward_core.records import Attributes, Log, MetricPoint, Span

DAEMON_RESOURCE = {"service.name": "fleetward"}

# Values of OTLP's enums.
_SPAN_KIND_INTERNAL = 1
_SEVERITY_INFO = 9
_TEMPORALITY_DELTA = 1


@dataclass(frozen=True)
class RecordBuilder:
    """Makes records of one scope and resource. The scope is stored, so it must never change."""

    scope: str
    resource: Attributes

    def span(
        self,
        name: str,
        started_at: float,
        ended_at: float,
        attributes: Attributes,
        events: Sequence[Attributes] = (),
    ) -> Span:
        """The root of a new trace. Attributes that are None are left out."""
        trace_id, span_id = secrets.token_hex(16), secrets.token_hex(8)
        known = {key: value for key, value in attributes.items() if value is not None}
        return Span(
            id=digest(trace_id, span_id),
            trace_id=trace_id,
            span_id=span_id,
            parent_span_id=None,
            kind=_SPAN_KIND_INTERNAL,
            started_at=started_at,
            status_code=0,
            status_message="",
            events=list(events),
            links=[],
            **self._common(name, max(started_at, ended_at), known),
        )

    def log(self, name: str, at: float, attributes: Attributes, key: Sequence[object]) -> Log:
        """The same `key`, time and attributes give the same id, so a re-read is stored once."""
        return Log(
            id=digest(self.scope, *key, at, attributes),
            trace_id=None,
            span_id=None,
            severity=_SEVERITY_INFO,
            body=None,
            **self._common(name, at, attributes),
        )

    def metric_point(
        self,
        name: str,
        at: float,
        attributes: Attributes,
        key: object,
        *,
        value: float,
        unit: str,
        summed_since: float | None = None,
    ) -> MetricPoint:
        """A gauge, or with `summed_since` a monotonic delta sum. `key` identifies the series."""
        is_sum = summed_since is not None
        return MetricPoint(
            id=content_id(self.resource, key, at),
            type="sum" if is_sum else "gauge",
            unit=unit,
            temporality=_TEMPORALITY_DELTA if is_sum else None,
            monotonic=True if is_sum else None,
            started_at=summed_since,
            value=float(value),
            count=None,
            distribution=None,
            **self._common(name, at, attributes),
        )

    def _common(self, name: str, at: float, attributes: Attributes) -> dict[str, Any]:
        return {
            "occurred_at": at,
            "service": self.resource.get("service.name"),
            "scope": self.scope,
            "name": name,
            "attributes": attributes,
            "resource": self.resource,
        }


def own_event(kind: EventKind, instance: str, at: float, **fields: Any) -> TelemetryEvent:
    """An event with no record behind it: an action of the supervisor, or a gap in its watch."""
    return TelemetryEvent(
        id=digest(instance, kind, at),
        instance=instance,
        kind=kind,
        origin=Origin.SUPERVISOR,
        occurred_at=at,
        received_at=at,
        **fields,
    )
