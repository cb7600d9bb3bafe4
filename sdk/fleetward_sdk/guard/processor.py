"""Gives a guard the tool calls of an app that is already traced."""

import logging
import time
from collections import deque
from collections.abc import Callable

from opentelemetry.sdk import trace

from fleetward_core.genai.attributes import ARGUMENTS, INTERRUPT, OPERATION, RESULT, TOOL, TOOL_NAME
from fleetward_core.genai.conventions import genai_attributes
from fleetward_core.records import STATUS_ERROR, Span
from fleetward_core.repetition import DEFAULT_LIMITS
from fleetward_sdk.content import as_text
from fleetward_sdk.guard.history import GuardedCall, fingerprinted

_KEPT_PARENTS = 100

log = logging.getLogger("fleetward")


class ToolSpanProcessor(trace.SpanProcessor):
    """Passes each tool call that has content to `on_call`, in the thread that ends its span."""

    def __init__(self, on_call: Callable[[GuardedCall], None]) -> None:
        self._on_call = on_call
        self._counted_inside: deque[tuple[str | None, str]] = deque(maxlen=_KEPT_PARENTS)
        self._without_content = 0

    def on_end(self, span: trace.ReadableSpan) -> None:
        record = _record(span)
        values = genai_attributes(record)
        if values.get(OPERATION) != TOOL or INTERRUPT in values:
            return
        tool = as_text(values.get(TOOL_NAME) or span.name.rpartition(" ")[2])
        arguments, result = values.get(ARGUMENTS), values.get(RESULT, span.status.description)
        if arguments is None or result is None:
            self._note_missing_content(tool)
            return
        is_counted = (record.span_id, tool) in self._counted_inside  # two libraries trace it
        self._counted_inside.append((record.parent_span_id, tool))
        if not is_counted:
            began_at = time.monotonic() - (record.occurred_at - record.started_at)
            ok = record.status_code != STATUS_ERROR and not values.get("error.type")
            arguments, result = as_text(arguments, checksum=True), as_text(result, checksum=True)
            self._on_call(fingerprinted(tool, arguments, began_at, result, ok))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """The base class returns None, at which a provider flushes no later processor."""
        return True

    def _note_missing_content(self, tool: str) -> None:
        """One such span proves nothing, since another library's span around it may have content."""
        self._without_content += 1
        if self._without_content == DEFAULT_LIMITS.loop_repeats and not self._counted_inside:
            log.warning(
                "fleetward: a guard sees no loops, as the spans of tools such as %r have no "
                "arguments or result; switch on the framework's capture of content",
                tool,
            )


def _record(span: trace.ReadableSpan) -> Span:
    """The span as the daemon would decode it, without the parts that no translation reads."""
    return Span(
        id=span.context.span_id,
        trace_id=f"{span.context.trace_id:032x}",
        span_id=f"{span.context.span_id:016x}",
        parent_span_id=f"{span.parent.span_id:016x}" if span.parent else None,
        started_at=(span.start_time or 0) / 1e9,
        occurred_at=(span.end_time or 0) / 1e9,
        service=None,
        scope=span.instrumentation_scope.name if span.instrumentation_scope else "",
        name=span.name,
        attributes=dict(span.attributes or {}),
        resource={},
        kind=span.kind.value + 1,  # OTLP keeps 0 for "unspecified"
        status_code=span.status.status_code.value,
        status_message=span.status.description or "",
        events=[{"name": e.name, "attributes": dict(e.attributes or {})} for e in span.events],
        links=[],
    )
