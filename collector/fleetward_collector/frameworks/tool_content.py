"""Gives a tool's span that has no content the arguments and result that the model was then sent."""

from typing import NamedTuple

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.dialects.base import text
from fleetward_collector.frameworks.messages import ModelInput, has_input, input_of
from fleetward_collector.frameworks.runs import Node, Run
from fleetward_core import signals
from fleetward_core.genai.attributes import (
    ARGUMENTS,
    MODEL_OPERATIONS,
    OPERATION,
    RESULT,
    TOOL,
    TOOL_CALL_ID,
)
from fleetward_core.records import Attributes, Span

_MOST_HELD = 100


class PlacedSpan(NamedTuple):
    span: Span
    values: Attributes
    node: Node


class ToolContent:
    """Holds such a span until its run's next model call or end, if model calls have messages."""

    def __init__(self) -> None:
        self._held: BoundedMap[list[PlacedSpan]] = BoundedMap(2000)

    def reorder(self, spans: list[PlacedSpan]) -> dict[int, list[PlacedSpan]]:
        """Returns, for each record id, the spans to map in that record's place."""
        return {
            placed.span.id: self._in_place_of(placed)
            for placed in sorted(
                spans, key=lambda one: (one.span.occurred_at, -one.span.started_at)
            )
        }

    def _in_place_of(self, placed: PlacedSpan) -> list[PlacedSpan]:
        span, values, node = placed
        run, operation = node.run, values.get(OPERATION)
        if span.name == signals.START_MARKER:
            return [placed]
        released = []
        if run and operation == TOOL and _can_wait(placed, run):
            held = self._held.get(_key(span, run)) or []
            if len(held) < _MOST_HELD:
                self._held.put(_key(span, run), [*held, placed])
                return []
        elif run and operation in MODEL_OPERATIONS:
            run.has_messages = has_input(values)
            released = _with_content(self._release(span, run), placed)
        for ended in node.ends or ((run,) if run and node.rests else ()):
            released += self._release(span, ended)
        return [*released, placed]

    def _release(self, span: Span, run: Run) -> list[PlacedSpan]:
        held = self._held.get(_key(span, run))
        if held:
            self._held.put(_key(span, run), [])
        return held or []


def _can_wait(placed: PlacedSpan, run: Run) -> bool:
    """A call whose start was reported must not seem to go on while the model thinks."""
    span, values, node = placed
    lacks_content = TOOL_CALL_ID in values and ARGUMENTS not in values and RESULT not in values
    is_late = run.ended_at is not None and run.ended_at < span.occurred_at
    is_last = node.ends or node.rests or is_late
    return lacks_content and run.has_messages and not (node.is_marked or run.is_lone or is_last)


def _with_content(held: list[PlacedSpan], model_call: PlacedSpan) -> list[PlacedSpan]:
    if not held:
        return []
    sent = input_of(model_call.span, model_call.values) or ModelInput()
    content = {call.id: {ARGUMENTS: call.arguments, RESULT: call.result} for call in sent.calls}
    return [
        tool._replace(values=tool.values | content.get(text(tool.values[TOOL_CALL_ID]), {}))
        for tool in held
    ]


def _key(span: Span, run: Run) -> tuple[str, int]:
    return span.trace_id, id(run)
