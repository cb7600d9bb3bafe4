"""The types, limits and record building that the OTLP JSON and protobuf decoders share."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import orjson

from fleetward_core.errors import FleetwardError
from fleetward_core.events import digest
from fleetward_core.records import Attributes, Batch, Log, Span

MAX_BODY_BYTES = 16 * 2**20
MAX_NESTING = 16

_RECORD_BYTES = 500  # about what an empty record takes in memory

_TRACE_ID = re.compile(r"(?!0{32})[0-9a-f]{32}")
_SPAN_ID = re.compile(r"(?!0{16})[0-9a-f]{16}")


class UndecodableError(FleetwardError):
    """The body is not an OTLP request."""


class TooLargeError(FleetwardError):
    """The request would be refused however often it was sent."""


@dataclass(frozen=True, slots=True)
class Body:
    """A request as it was sent, but decompressed."""

    signal: str
    content: bytes
    is_json: bool = False


@dataclass(slots=True)
class ResourceScope:
    """The resource and the instrumentation scope that a group of records came from."""

    resource: Attributes
    scope: str
    service: str | None = field(init=False)
    size: int = field(init=False)  # the bytes that it adds to each of its records

    def __post_init__(self) -> None:
        self.size = len(orjson.dumps(self.resource)) + len(self.scope)
        name = self.resource.get("service.name")
        self.service = name if isinstance(name, str) else None


@dataclass(slots=True)
class DecodedRequest:
    """The records decoded so far. `weight` estimates their memory, in bytes."""

    batch: Batch = field(default_factory=Batch)
    rejected: int = 0
    rejection: str = ""  # why the first rejected record was rejected
    warning: str = ""
    max_weight: float = math.inf
    weight: int = 0

    def weigh(self, shared_bytes: int = 0, records: int = 1) -> None:
        """Adds to `weight`. A small body can decode large, as each record repeats its resource."""
        self.weight += records * (_RECORD_BYTES + shared_bytes)
        if self.weight > self.max_weight:
            raise TooLargeError("the request has too many records; send smaller batches")

    def reject(self, reason: str) -> None:
        self.rejected += 1
        self.rejection = self.rejection or reason

    def add_span(
        self,
        source: ResourceScope,
        *,
        trace_id: str,
        span_id: str,
        parent_span_id: str,
        start_ns: int,
        end_ns: int,
        name: str,
        kind: int,
        status_code: int,
        status_message: str,
        attributes: Attributes,
        events: list[Attributes],
        links: list[Attributes],
    ) -> None:
        self.weigh(source.size)
        if not (_TRACE_ID.fullmatch(trace_id) and _SPAN_ID.fullmatch(span_id)):
            self.reject("a span needs a 16-byte trace id and an 8-byte span id (hex in JSON)")
        elif not (start_ns or end_ns):
            self.reject("a span needs a start or an end time")
        else:
            self.batch.spans.append(
                Span(
                    id=digest(trace_id, span_id),
                    trace_id=trace_id,
                    span_id=span_id,
                    parent_span_id=parent_span_id if parent_span_id.strip("0") else None,
                    started_at=seconds(start_ns or end_ns),
                    occurred_at=seconds(max(start_ns, end_ns)),
                    service=source.service,
                    scope=source.scope,
                    resource=source.resource,
                    name=name,
                    kind=kind,
                    status_code=status_code,
                    status_message=status_message,
                    attributes=attributes,
                    events=events,
                    links=links,
                )
            )

    def add_log(
        self,
        source: ResourceScope,
        *,
        time_ns: int,
        event_name: str,
        trace_id: str,
        span_id: str,
        severity: int,
        body: Any,
        attributes: Attributes,
    ) -> None:
        self.weigh(source.size)
        place = (source.resource, source.scope, time_ns, trace_id, span_id)
        # Codex puts a source location in the record's own event name, so the attribute wins.
        name = attributes.get("event.name")
        self.batch.logs.append(
            Log(
                id=content_id(*place, severity, event_name, body, attributes),
                occurred_at=seconds(time_ns),
                name=name if isinstance(name, str) else event_name,
                trace_id=trace_id or None,
                span_id=span_id or None,
                severity=severity,
                body=body,
                attributes=attributes,
                service=source.service,
                scope=source.scope,
                resource=source.resource,
            )
        )


def seconds(nanoseconds: int) -> float:
    """Truncates to whole microseconds, the store's precision."""
    return nanoseconds // 1000 / 1e6


def content_id(*parts: object) -> int:
    return digest(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS).decode())


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise UndecodableError(f"an attribute is nested more than {MAX_NESTING} deep")
