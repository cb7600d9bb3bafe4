"""The SDK's queued spans, and their encoding as an OTLP request."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

from fleetward_core import signals
from fleetward_core.home import Home
from fleetward_core.vocabulary import CLIENT_ATTRIBUTE
from fleetward_sdk.content import Values, attributes_of
from fleetward_sdk.identity import Identity

Notes = tuple[tuple[str, str], ...]


class PendingSpan(NamedTuple):
    """A queued span, with what is added to it when it is encoded."""

    span: ReadableSpan
    owner: Identity | None  # None leaves the span's resource as it is
    notes: Notes = ()  # extra attributes
    marker: Values | None = None  # if set, a start marker with these attributes is sent instead


def encode(batch: Sequence[PendingSpan], home: Home) -> bytes:
    """This is slow, so it is done in the sender's thread and not in the agent's."""
    groups: dict[tuple[Identity | None, Notes], list[ReadableSpan]] = {}
    for pending in batch:
        span = (
            pending.span if pending.marker is None else _start_marker(pending.span, pending.marker)
        )
        groups.setdefault((pending.owner, pending.notes), []).append(span)
    request = ExportTraceServiceRequest()
    for (owner, notes), spans in groups.items():
        for part in encode_spans(spans).resource_spans:
            _add_attributes(part, owner.resource(home) if owner else {}, notes)
            request.resource_spans.append(part)
    return request.SerializeToString()


def _start_marker(span: ReadableSpan, values: Values) -> ReadableSpan:
    """A span of no length, with the same parent, that tells the daemon that `span` has begun."""
    context = span.context
    return ReadableSpan(
        signals.START_MARKER,
        SpanContext(context.trace_id, context.span_id ^ (2**64 - 1), is_remote=False),
        span.parent,
        span.resource,
        attributes_of({**values, signals.SPAN_ID: f"{context.span_id:016x}"}),
        start_time=span.start_time,
        end_time=span.start_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def _add_attributes(part: ResourceSpans, resource: Mapping[str, str], notes: Notes) -> None:
    if resource:
        # A name or a client inherited from the environment belongs to another agent.
        _replace_attributes(part.resource.attributes, resource, drop=[CLIENT_ATTRIBUTE])
    for key, value in notes:
        for scope in part.scope_spans:
            for span in scope.spans:
                span.attributes.add(key=key, value=AnyValue(string_value=value))


def _replace_attributes(
    attributes: "RepeatedCompositeFieldContainer[KeyValue]",
    values: Mapping[str, str],
    drop: Iterable[str],
) -> None:
    replaced = {*values, *drop}
    for index in reversed(range(len(attributes))):
        if attributes[index].key in replaced:
            del attributes[index]
    for key, value in values.items():
        attributes.add(key=key, value=AnyValue(string_value=value))
