"""Decodes OTLP/JSON into records. Protobuf's own JSON parser would read the hex ids as base64."""

import json
import math
from collections.abc import Iterator
from typing import Any

import orjson

from fleetward_collector.otlp.request import (
    DecodedRequest,
    ResourceScope,
    UndecodableError,
    check_nesting,
    content_id,
    seconds,
)
from fleetward_core.records import Attributes, MetricPoint

Json = dict[str, Any]

SIGNAL_KEYS = {"traces": "resourceSpans", "logs": "resourceLogs", "metrics": "resourceMetrics"}

_METRIC_TYPES = {
    "gauge": "gauge",
    "sum": "sum",
    "histogram": "histogram",
    "exponentialHistogram": "exponential_histogram",
    "summary": "summary",
}
# The specification asks for enums as integers; some exporters send their names.
_ENUM_NAMES = {
    **{f"STATUS_CODE_{name}": code for code, name in enumerate(("UNSET", "OK", "ERROR"))},
    **{
        f"SPAN_KIND_{name}": code
        for code, name in enumerate(
            ("UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER")
        )
    },
    "AGGREGATION_TEMPORALITY_DELTA": 1,
    "AGGREGATION_TEMPORALITY_CUMULATIVE": 2,
}


def parse(body: bytes) -> Json:
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        try:
            # Node leaves half of a surrogate pair where it cuts a string, and orjson refuses that.
            repaired = json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace")
            document = orjson.loads(repaired)
        except (ValueError, RecursionError):
            raise UndecodableError(f"not valid JSON: {error}") from error
    if not isinstance(document, dict):
        raise UndecodableError("not OTLP: expected a JSON object")
    return document


def decode_json(document: Json, max_weight: float = math.inf) -> DecodedRequest:
    request = DecodedRequest(max_weight=max_weight)
    try:
        for source, span in _walk(document, "Spans", "spans"):
            _add_span(request, source, span)
        for source, log in _walk(document, "Logs", "logRecords"):
            _add_log(request, source, log)
        for source, metric in _walk(document, "Metrics", "metrics"):
            request.batch.metrics += _points(request, source, metric)
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise UndecodableError(f"not OTLP: a field has the wrong type ({error})") from error
    return request


def _walk(document: Json, signal: str, items: str) -> Iterator[tuple[ResourceScope, Json]]:
    for resource_group in document.get(f"resource{signal}") or ():
        resource = _attributes(resource_group.get("resource") or {})
        for scope_group in resource_group.get(f"scope{signal}") or ():
            source = ResourceScope(resource, _text(scope_group.get("scope") or {}, "name"))
            for item in scope_group.get(items) or ():
                yield source, item


def _add_span(request: DecodedRequest, source: ResourceScope, span: Json) -> None:
    status = span.get("status") or {}
    events, links = span.get("events") or [], span.get("links") or []
    if events or links:
        request.weigh(records=len(events) + len(links))
        events, links = list(map(_span_event, events)), list(map(_link, links))
    request.add_span(
        source,
        trace_id=_text(span, "traceId").lower(),
        span_id=_text(span, "spanId").lower(),
        parent_span_id=_text(span, "parentSpanId").lower(),
        start_ns=_nanoseconds(span, "startTimeUnixNano"),
        end_ns=_nanoseconds(span, "endTimeUnixNano"),
        name=_text(span, "name"),
        kind=_enum(span, "kind"),
        status_code=_enum(status, "code"),
        status_message=_text(status, "message"),
        attributes=_attributes(span),
        events=events,
        links=links,
    )


def _span_event(event: Json) -> Attributes:
    time = seconds(_nanoseconds(event, "timeUnixNano"))
    return {"name": _text(event, "name"), "time": time, "attributes": _attributes(event)}


def _link(link: Json) -> Attributes:
    return {
        "trace_id": _text(link, "traceId").lower(),
        "span_id": _text(link, "spanId").lower(),
        "attributes": _attributes(link),
    }


def _add_log(request: DecodedRequest, source: ResourceScope, log: Json) -> None:
    request.add_log(
        source,
        time_ns=_nanoseconds(log, "timeUnixNano") or _nanoseconds(log, "observedTimeUnixNano"),
        event_name=_text(log, "eventName"),
        trace_id=_text(log, "traceId").lower(),
        span_id=_text(log, "spanId").lower(),
        severity=_enum(log, "severityNumber"),
        body=_value(log.get("body"), 0),
        attributes=_attributes(log),
    )


def _points(request: DecodedRequest, source: ResourceScope, metric: Json) -> Iterator[MetricPoint]:
    name, unit = _text(metric, "name"), _text(metric, "unit")
    for key, metric_type in _METRIC_TYPES.items():
        data = metric.get(key) or {}
        temporality = _enum(data, "aggregationTemporality") or None
        series = (source.resource, source.scope, name, unit, metric_type, temporality)
        for point in data.get("dataPoints") or ():
            request.weigh(source.size + len(name) + len(unit))
            start_ns = _nanoseconds(point, "startTimeUnixNano")
            time_ns = _nanoseconds(point, "timeUnixNano")
            attributes = _attributes(point)
            is_number = key in ("gauge", "sum")
            value = point.get("asDouble", point.get("asInt")) if is_number else point.get("sum")
            value = None if value is None else float(value)
            yield MetricPoint(
                id=content_id(*series, start_ns, time_ns, attributes, value),
                started_at=seconds(start_ns) or None,
                occurred_at=seconds(time_ns),
                name=name,
                type=metric_type,
                unit=unit,
                temporality=temporality,
                monotonic=data.get("isMonotonic") in (True, "true") if key == "sum" else None,
                value=value,
                count=None if is_number else _int64(point.get("count") or 0),
                distribution=None if is_number else _distribution(point),
                attributes=attributes,
                service=source.service,
                scope=source.scope,
                resource=source.resource,
            )


def _distribution(point: Json) -> Attributes:
    """The parts of a histogram or a summary that have no column, with zeros and blanks left out."""
    parts: Attributes = {
        "bounds": [float(bound) for bound in point.get("explicitBounds") or ()],
        "counts": [_int64(count) for count in point.get("bucketCounts") or ()],
        "scale": _int64(point.get("scale") or 0),
        "zero_count": _int64(point.get("zeroCount") or 0),
        "zero_threshold": float(point.get("zeroThreshold") or 0),
        "quantiles": [
            [float(entry.get("quantile") or 0), float(entry.get("value") or 0)]
            for entry in point.get("quantileValues") or ()
        ],
    }
    for side in ("positive", "negative"):
        buckets = point.get(side) or {}
        parts[f"{side}_offset"] = _int64(buckets.get("offset") or 0)
        parts[f"{side}_counts"] = [_int64(count) for count in buckets.get("bucketCounts") or ()]
    extremes = {key: float(point[key]) for key in ("min", "max") if point.get(key) is not None}
    return {key: part for key, part in parts.items() if part} | extremes


def _attributes(owner: Json, key: str = "attributes", depth: int = 0) -> Attributes:
    attributes = {}
    for pair in owner.get(key) or ():
        name, wrapped = pair.get("key"), pair.get("value") or {}
        value = wrapped.get("stringValue")  # most are, and then need no further call
        attributes[name if type(name) is str else _text(pair, "key")] = (
            value if type(value) is str else _value(wrapped, depth)
        )
    return attributes


def _value(wrapped: Json | None, depth: int) -> Any:
    for kind, value in (wrapped or {}).items():
        if value is None:
            continue
        if kind in ("stringValue", "bytesValue"):
            return str(value)
        if kind == "intValue":
            return _int64(value)
        if kind == "doubleValue":
            return float(value)
        if kind == "boolValue":
            return value in (True, "true")
        if kind == "arrayValue":
            check_nesting(depth + 1)
            return [_value(item, depth + 1) for item in value.get("values") or ()]
        if kind == "kvlistValue":
            check_nesting(depth + 1)
            return _attributes(value, "values", depth + 1)
    return None


def _text(owner: Json, key: str) -> str:
    value = owner.get(key) or ""
    if not isinstance(value, str):
        raise TypeError(f"{key} is not a string")
    return value


def _int64(value: Any) -> int:
    number = int(value)
    if not -(2**63) <= number < 2**63:
        raise ValueError("an integer is over 64 bits")
    return number


def _nanoseconds(owner: Json, key: str) -> int:
    number = int(owner.get(key) or 0)
    if not 0 <= number < 2**64:
        raise ValueError(f"{key} is out of range")
    return number


def _enum(owner: Json, key: str) -> int:
    value = owner.get(key) or 0
    number = _ENUM_NAMES.get(value, 0) if isinstance(value, str) else int(value)
    if not -(2**31) <= number < 2**31:
        raise ValueError(f"{key} is out of range")
    return number
