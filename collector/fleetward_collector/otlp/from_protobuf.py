"""Decodes OTLP/protobuf requests, and makes their responses."""

import math
from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from fleetward_collector.otlp.from_json import decode_json
from fleetward_collector.otlp.request import (
    DecodedRequest,
    ResourceScope,
    UndecodableError,
    check_nesting,
    seconds,
)
from fleetward_core.records import Attributes

REQUESTS: dict[str, type[Message]] = {
    "traces": ExportTraceServiceRequest,
    "logs": ExportLogsServiceRequest,
    "metrics": ExportMetricsServiceRequest,
}
_RESPONSES: dict[
    str, type[ExportTraceServiceResponse | ExportLogsServiceResponse | ExportMetricsServiceResponse]
] = {
    "traces": ExportTraceServiceResponse,
    "logs": ExportLogsServiceResponse,
    "metrics": ExportMetricsServiceResponse,
}


def decode_protobuf(signal: str, body: bytes, max_weight: float = math.inf) -> DecodedRequest:
    try:
        if signal == "traces":
            return decode_traces(ExportTraceServiceRequest.FromString(body), max_weight)
        if signal == "logs":
            return decode_logs(ExportLogsServiceRequest.FromString(body), max_weight)
        return decode_metrics(ExportMetricsServiceRequest.FromString(body), max_weight)
    except DecodeError as error:
        raise UndecodableError(f"not an OTLP {signal} request: {error}") from error


def acknowledgement(signal: str, request: DecodedRequest) -> Message:
    """The response. By the specification, a partial success that rejects nothing is a warning."""
    response = _RESPONSES[signal]()
    if message := request.rejection or request.warning:
        response.partial_success.error_message = message
    if request.rejected and isinstance(response, ExportTraceServiceResponse):
        response.partial_success.rejected_spans = request.rejected
    return response


def decode_traces(
    message: ExportTraceServiceRequest, max_weight: float = math.inf
) -> DecodedRequest:
    request = DecodedRequest(max_weight=max_weight)
    for resource_group in message.resource_spans:
        resource = _attributes(resource_group.resource.attributes)
        for scope_group in resource_group.scope_spans:
            source = ResourceScope(resource, scope_group.scope.name)
            for span in scope_group.spans:
                _add_span(request, source, span)
    return request


def decode_logs(message: ExportLogsServiceRequest, max_weight: float = math.inf) -> DecodedRequest:
    request = DecodedRequest(max_weight=max_weight)
    for resource_group in message.resource_logs:
        resource = _attributes(resource_group.resource.attributes)
        for scope_group in resource_group.scope_logs:
            source = ResourceScope(resource, scope_group.scope.name)
            for log in scope_group.log_records:
                request.add_log(
                    source,
                    time_ns=log.time_unix_nano or log.observed_time_unix_nano,
                    event_name=log.event_name,
                    trace_id=log.trace_id.hex(),
                    span_id=log.span_id.hex(),
                    severity=log.severity_number,
                    body=_value(log.body, 0),
                    attributes=_attributes(log.attributes),
                )
    return request


def decode_metrics(
    message: ExportMetricsServiceRequest, max_weight: float = math.inf
) -> DecodedRequest:
    counted = DecodedRequest(max_weight=max_weight)
    for resource_group in message.resource_metrics:
        for scope_group in resource_group.scope_metrics:
            for metric in scope_group.metrics:
                kind = metric.WhichOneof("data")
                counted.weigh(records=max(len(getattr(metric, kind).data_points), 1) if kind else 1)
    # Metrics are few and their trace ids are not kept, so the slower JSON decoder will do.
    return decode_json(MessageToDict(message, use_integers_for_enums=True), max_weight)


def _add_span(request: DecodedRequest, source: ResourceScope, span: Span) -> None:
    status, events, links = span.status, span.events, span.links
    if events or links:
        request.weigh(records=len(events) + len(links))
    request.add_span(
        source,
        trace_id=span.trace_id.hex(),
        span_id=span.span_id.hex(),
        parent_span_id=span.parent_span_id.hex(),
        start_ns=span.start_time_unix_nano,
        end_ns=span.end_time_unix_nano,
        name=span.name,
        kind=span.kind,
        status_code=status.code,
        status_message=status.message,
        attributes=_attributes(span.attributes),
        events=list(map(_span_event, events)) if events else [],
        links=list(map(_link, links)) if links else [],
    )


def _span_event(event: Span.Event) -> Attributes:
    time = seconds(event.time_unix_nano)
    return {"name": event.name, "time": time, "attributes": _attributes(event.attributes)}


def _link(link: Span.Link) -> Attributes:
    return {
        "trace_id": link.trace_id.hex(),
        "span_id": link.span_id.hex(),
        "attributes": _attributes(link.attributes),
    }


def _attributes(pairs: Iterable[KeyValue], depth: int = 0) -> Attributes:
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _value(value, depth)
        for pair in pairs
    }


def _value(wrapped: AnyValue, depth: int) -> Any:
    kind = wrapped.WhichOneof("value")
    if kind == "array_value":
        check_nesting(depth + 1)
        return [_value(item, depth + 1) for item in wrapped.array_value.values]
    if kind == "kvlist_value":
        check_nesting(depth + 1)
        return _attributes(wrapped.kvlist_value.values, depth + 1)
    if kind == "bytes_value":
        return b64encode(wrapped.bytes_value).decode()
    return getattr(wrapped, kind) if kind else None
