"""An OpenTelemetry span processor that sends an already traced app's spans to the daemon."""

import sys
from asyncio import CancelledError
from typing import NamedTuple

from opentelemetry.context import Context
from opentelemetry.sdk import trace
from opentelemetry.trace import SpanKind

from fleetward_core import signals
from fleetward_core.home import Home
from fleetward_sdk.content import Values
from fleetward_sdk.context import current
from fleetward_sdk.exporter import exporter_for
from fleetward_sdk.instance import Instance
from fleetward_sdk.lifecycle import Lifecycle
from fleetward_sdk.pending_spans import PendingSpan
from fleetward_sdk.runs import MODEL, OPERATION, TOOL, TURN, Work

_MAX_OPEN_SPANS = 100_000  # bounds memory if spans are never ended

# How the GenAI conventions, OpenInference and OpenLLMetry say what a span is.
_OPERATIONS = {
    OPERATION: {
        "invoke_agent": TURN,
        "invoke_workflow": TURN,
        "execute_tool": TOOL,
        "chat": MODEL,
        "generate_content": MODEL,
        "text_completion": MODEL,
    },
    "openinference.span.kind": {"AGENT": TURN, "CHAIN": TURN, "TOOL": TOOL, "LLM": MODEL},
    "traceloop.span.kind": {"agent": TURN, "workflow": TURN, "tool": TOOL},
}
# The attributes of a start marker, each with its names in the other conventions.
_MARKER_ATTRIBUTES = {
    "gen_ai.agent.name": ("agent.name",),
    "gen_ai.conversation.id": ("session.id", "traceloop.association.properties.thread_id"),
    "gen_ai.request.model": ("llm.model_name",),
    "gen_ai.tool.call.arguments": (),
    "gen_ai.tool.name": ("tool.name", "traceloop.entity.name"),
    "pydantic_ai.root_conversation_id": (),
}


class _OpenSpan(NamedTuple):
    lifecycle: Lifecycle | None
    work: Work | None
    in_turn: bool
    call: str | None  # the operation of the call that it is or is in, with no agent between
    handling: BaseException | None  # the exception being handled when it started


class SpanProcessor(trace.SpanProcessor):
    """Sends a provider's spans to the daemon, and a marker as each turn or call starts.

    A span belongs to the instance whose `with` block or turn it starts in, else to its parent's,
    else to `instance`.
    """

    def __init__(self, instance: Instance | None = None) -> None:
        self._default = instance._lifecycle if instance else None
        self._home = Home.locate()
        self._open: dict[int, _OpenSpan] = {}  # by span id

    def on_start(self, span: trace.Span, parent_context: Context | None = None) -> None:
        parent = self._open.get(span.parent.span_id) if span.parent else None
        here = current.get()
        lifecycle = here.lifecycle if here else parent.lifecycle if parent else self._default
        in_turn = bool(parent and parent.in_turn and parent.lifecycle is lifecycle)
        if len(self._open) >= _MAX_OPEN_SPANS:
            return
        operation = _operation(span, is_owned=lifecycle is not None)
        in_call = parent.call if parent else None
        if operation == TURN and in_turn and not (lifecycle and _is_agent(span)):
            operation = None
        if _repeats_a_call(span, operation, in_call):
            operation = None
        work = None
        if lifecycle:
            turn = here.turn if here else None
            outer = lifecycle.runs.around(turn, span.parent.span_id if span.parent else None)
            is_request = operation == TURN or span.parent is not None
            request = f"{span.context.trace_id:032x}" if is_request else None
            marker = _marker(span, operation) if operation else {}
            work = lifecycle.begin(span, operation, marker, outer, request)
        elif operation:
            exporter_for(self._home).put(PendingSpan(span, None, marker=_marker(span, operation)))
        call = None if operation == TURN else operation or in_call
        self._open[span.context.span_id] = _OpenSpan(
            lifecycle, work, in_turn or operation == TURN, call, sys.exc_info()[1]
        )

    def on_end(self, span: trace.ReadableSpan) -> None:
        began = self._open.pop(span.context.span_id, None)
        # OpenTelemetry gives a cancelled span no error, so it would count as progress.
        error = sys.exc_info()[1]
        is_cancelled = began and isinstance(error, CancelledError) and error is not began.handling
        notes = (("error.type", signals.CANCELLED),) if is_cancelled else ()
        if began and began.lifecycle:
            began.lifecycle.finish(span, began.work, notes)
        else:
            exporter_for(self._home).put(PendingSpan(span, None, notes))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return exporter_for(self._home).flush(timeout_millis / 1000)


def _operation(span: trace.Span, is_owned: bool) -> str | None:
    values = span.attributes or {}
    for key, operations in _OPERATIONS.items():
        if key in values:
            return operations.get(str(values[key]))
    scope = span.instrumentation_scope.name if span.instrumentation_scope else ""
    # Google ADK sets attributes after the start, but names its spans as the conventions say.
    if is_owned and scope == "gcp.vertex.agent" and span.name != "execute_tool (merged)":
        return (
            TURN
            if span.name == "invocation"
            else _OPERATIONS[OPERATION].get(span.name.partition(" ")[0])
        )
    # OpenInference for LangChain sets attributes only at the end. The outermost span is the turn.
    return TURN if is_owned and scope.startswith("openinference.instrumentation.lang") else None


def _is_agent(span: trace.Span) -> bool:
    """Whether a span inside a turn is an agent's, and not one step of a chain or workflow."""
    values = span.attributes or {}
    if kind := values.get("openinference.span.kind") or values.get("traceloop.span.kind"):
        return kind in ("AGENT", "agent")
    return OPERATION in values or span.name.startswith("invoke_")


def _repeats_a_call(span: trace.Span, operation: str | None, in_call: str | None) -> bool:
    """Whether it is a provider's or MCP's own span of a call that is announced already."""
    if "mcp.method.name" in (span.attributes or {}):
        return in_call == TOOL or span.kind == SpanKind.SERVER
    return operation == in_call == MODEL


def _marker(span: trace.Span, operation: str) -> Values:
    values = span.attributes or {}
    found = {
        key: next((values[name] for name in (key, *others) if name in values), None)
        for key, others in _MARKER_ATTRIBUTES.items()
    }
    if operation == TOOL:
        found["gen_ai.tool.name"] = found["gen_ai.tool.name"] or span.name.rpartition(" ")[2]
    return {OPERATION: operation, **found}
