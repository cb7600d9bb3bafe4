"""Builds the daemon's own spans. OpenTelemetry's SDK is not used, as `OTEL_*` would limit it."""

import secrets
from collections.abc import Sequence

from fleetward_collector.otlp.request import ResourceScope
from fleetward_core.events import digest
from fleetward_core.records import Attributes, Span

_INTERNAL = 1


def own_span(
    source: ResourceScope,
    name: str,
    started_at: float,
    ended_at: float,
    attributes: Attributes,
    events: Sequence[Attributes] = (),
) -> Span:
    """The root of a new trace. Attributes that are None are left out."""
    trace_id, span_id = secrets.token_hex(16), secrets.token_hex(8)
    return Span(
        id=digest(trace_id, span_id),
        occurred_at=max(started_at, ended_at),
        service=source.service,
        scope=source.scope,
        name=name,
        attributes={key: value for key, value in attributes.items() if value is not None},
        resource=source.resource,
        trace_id=trace_id,
        span_id=span_id,
        parent_span_id=None,
        kind=_INTERNAL,
        started_at=started_at,
        status_code=0,
        status_message="",
        events=list(events),
        links=[],
    )
