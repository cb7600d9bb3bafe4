"""Finds the calls that two libraries trace, one span inside the other, so that each counts once."""

from fleetward_collector.bounded import BoundedMap
from fleetward_core import signals
from fleetward_core.genai.attributes import (
    AGENT_WORK,
    ARGUMENTS,
    INPUT_TOKENS,
    MODEL_OPERATIONS,
    OPERATION,
    TOOL,
)
from fleetward_core.genai.libraries import AUTOGEN
from fleetward_core.records import Attributes, Span

_MOST_SPANS_BETWEEN = 10
_AUTOGEN_WRAPPER = "openinference.instrumentation.autogen_agentchat"
_AUTOGEN_SCOPES = (AUTOGEN, _AUTOGEN_WRAPPER)


class DuplicateCalls:
    """The outer span counts, unless the inner one arrived earlier or alone has the content."""

    def __init__(self) -> None:
        # By span: whether the call that was counted inside it had content.
        self._counted_inside: BoundedMap[bool] = BoundedMap()
        # By trace: the agents' spans, if OpenInference is tracing AutoGen.
        self._wrapped_agents: BoundedMap[set[str | None]] = BoundedMap()
        self._error_inside: BoundedMap[object] = BoundedMap()

    def find(self, spans: list[Span], values: dict[int, Attributes]) -> set[int]:
        """Returns the record ids of the spans that do not count. May add to `values`."""
        by_id = {span.span_id: span for span in spans}
        duplicates = set()
        calls = [
            (span, kind)
            for span in spans
            if (kind := _kind(values[span.id])) and span.name != signals.START_MARKER
        ]
        for span, kind in sorted(
            calls, key=lambda call: (call[0].occurred_at, -call[0].started_at)
        ):
            if span.scope in _AUTOGEN_SCOPES and self._is_wrapped_tool(span, kind, values):
                duplicates.add(span.id)
                continue
            has_content = _has_content(values[span.id])
            inside = self._counted_inside.get((kind, span.span_id))
            is_counted = inside is not None and (inside or not has_content)
            if is_counted:
                duplicates.add(span.id)
            if kind == TOOL and not _is_mcp(span):  # a tool may call other tools
                continue
            outer_id, outer = _work_above(span, by_id, values)
            if outer is None:
                # Most MCP calls are made by a framework's tool, whose span has the content.
                is_repeat = kind == TOOL and not has_content and outer_id is not None
            elif _kind(values[outer.id]) == kind and _starts_within(span, outer):
                is_repeat = not has_content or _has_content(values[outer.id])
            else:
                continue
            if is_repeat and not is_counted:
                duplicates.add(span.id)
            elif outer_id:
                self._counted_inside.put((kind, outer_id), has_content or bool(inside))
        return duplicates

    def _is_wrapped_tool(self, span: Span, kind: str, values: dict[int, Attributes]) -> bool:
        """OpenInference's span around AutoGen's own has the tool's content, but not its error."""
        agents = self._wrapped_agents.get(span.trace_id) or set()
        if span.scope == _AUTOGEN_WRAPPER and kind != TOOL:
            self._wrapped_agents.put(span.trace_id, agents | {span.parent_span_id})
        elif span.scope == _AUTOGEN_WRAPPER and (error := self._error_inside.get(span.span_id)):
            values[span.id] = values[span.id] | {"error.type": error}
        elif span.scope == AUTOGEN and agents and span.parent_span_id not in agents:
            self._error_inside.put(span.parent_span_id or "", span.attributes.get("error.type"))
            return True
        return False


def _kind(values: Attributes) -> str | None:
    operation = values.get(OPERATION)
    return "model" if operation in MODEL_OPERATIONS else TOOL if operation == TOOL else None


def _has_content(values: Attributes) -> bool:
    return INPUT_TOKENS in values or ARGUMENTS in values


def _starts_within(span: Span, outer: Span) -> bool:
    at = span.started_at
    return outer.started_at <= at and (at < outer.occurred_at or span.occurred_at <= at)


def _is_mcp(span: Span) -> bool:
    """Whether the span is MCP's own. MCP may also add its attributes to a framework's span."""
    return "mcp.method.name" in span.attributes and not span.name.startswith(TOOL)


def _work_above(
    span: Span, by_id: dict[str, Span], values: dict[int, Attributes]
) -> tuple[str | None, Span | None]:
    """The id of the nearest call or agent above, or of the nearest span that has not arrived."""
    for _ in range(_MOST_SPANS_BETWEEN):
        outer = by_id.get(span.parent_span_id or "")
        if outer is None or values[outer.id].get(OPERATION) in AGENT_WORK:
            return span.parent_span_id, outer
        span = outer
    return None, None
