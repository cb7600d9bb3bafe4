"""Maps spans that follow the OpenTelemetry GenAI conventions, or translate to them, to events."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.dialects import base
from fleetward_collector.dialects.base import Dialect, count, number, text
from fleetward_collector.dialects.signals import reported_phase
from fleetward_collector.fingerprints import fingerprints, request_fields
from fleetward_collector.frameworks.conventions import (
    AGENT,
    CONVERSATION,
    INTERRUPT,
    IS_HELPER,
    OPERATION,
    genai_attributes,
)
from fleetward_core import signals
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import STATUS_ERROR, Attributes, Batch, Log, Span
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE

_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")
_AGENT_OPERATIONS = ("invoke_agent", "invoke_workflow")
_CALLS = (*_MODEL_OPERATIONS, "execute_tool")
_AGENT_WORK = (*_CALLS, *_AGENT_OPERATIONS)
_FINAL_REASONS = ("stop", "end_turn")


@dataclass(slots=True)
class _Trace:
    conversation: str  # for its spans that name none
    agent: str | None = None
    agent_failed: bool = False  # OpenInference leaves the run's own span OK
    question: str | None = None
    asked_at: float = 0.0


class GenAiDialect(Dialect):
    def __init__(self) -> None:
        self._traces: BoundedMap[_Trace] = BoundedMap()
        self._values: dict[int, Attributes] = {}  # of the batch in hand, by record id

    def preview(self, batch: Batch) -> None:
        """Finds each trace's conversation first, as often only a parent span has the id."""
        batch_spans = {span.span_id: span for span in batch.spans}
        self._values = values = {
            span.id: genai_attributes(span, batch_spans) for span in batch.spans
        }
        work = [span for span in batch.spans if values[span.id].get(OPERATION) in _AGENT_WORK]
        for span in sorted(work, key=lambda span: span.started_at):
            if not self._traces.get(span.trace_id) and (named := _conversation(values[span.id])):
                self._traces.put(span.trace_id, _Trace(named))
        for span in work:
            if not self._traces.get(span.trace_id) and _shows_an_agent(span, values[span.id]):
                self._traces.put(span.trace_id, _Trace(span.trace_id))

    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return isinstance(record, Span) and self._traces.get(record.trace_id) is not None

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        span, values = record, self._values[record.id]
        assert isinstance(span, Span)
        trace = self._traces.get(span.trace_id) or _Trace(span.trace_id)
        named, agent = _conversation(values), text(values.get(AGENT))
        is_helper = values.get(IS_HELPER) or text(values.get(CONVERSATION)) not in (None, named)
        ok = span.status_code != STATUS_ERROR and not values.get("error.type")
        if agent and not is_helper:
            trace.agent, trace.agent_failed = agent, not ok and "agent.name" in values
        event = base.event_maker(
            span,
            origin,
            text(span.service),
            # A trace that began without an id keeps its own, or its end would close nothing.
            span.trace_id if trace.conversation == span.trace_id else named or trace.conversation,
            agent=trace.agent or agent,
            started_at=span.started_at,
            subagent=agent if is_helper else None,
        )
        operation = values.get(OPERATION)
        if span.name == signals.START_MARKER:
            if operation in _CALLS or not is_helper:
                yield _start(values, event)
            return
        if INTERRUPT in values:
            trace.question, trace.asked_at = text(values[INTERRUPT]), span.occurred_at
        elif operation in _CALLS:
            if span.started_at > trace.asked_at:
                trace.question = None
            yield _call(span, values, partial(event, ok=ok))
            return
        if (operation in _AGENT_OPERATIONS and not is_helper) or span.parent_span_id is None:
            yield from _ending(span, trace, partial(event, ok=ok and not trace.agent_failed))


def _start(values: Attributes, event: "partial[TelemetryEvent]") -> TelemetryEvent:
    if values.get(OPERATION) == "execute_tool":
        tool = text(values.get("gen_ai.tool.name"))
        request = request_fields(tool, values.get("gen_ai.tool.call.arguments"))
        return event(EventKind.TOOL_STARTED, name=tool, phase=Phase.TOOL, **request)
    if values.get(OPERATION) in _MODEL_OPERATIONS:
        model = text(values.get("gen_ai.request.model"))
        return event(EventKind.MODEL_STARTED, name=model, phase=Phase.MODEL)
    return event(**base.prompt_of(values.get(signals.TEXT)), phase=Phase.MODEL)


def _ending(
    span: Span, trace: _Trace, event: "partial[TelemetryEvent]"
) -> Iterator[TelemetryEvent]:
    """The end of a run ends the instance, unless the sender reports another phase."""
    phase = reported_phase(span.attributes) or Phase.ENDED
    if trace.question:
        key = (span.trace_id, trace.asked_at)
        yield event(EventKind.QUESTION, key, phase=Phase.PROMPT, ok=None, detail=trace.question)
    elif phase != Phase.MODEL:
        yield event(EventKind.TURN_ENDED, phase=phase, detail=text(span.status_message))


def _call(span: Span, values: Attributes, event: "partial[TelemetryEvent]") -> TelemetryEvent:
    reported = reported_phase(values)
    if values[OPERATION] == "execute_tool":
        tool = text(values.get("gen_ai.tool.name")) or text(span.name.rpartition(" ")[2])
        result = values.get("gen_ai.tool.call.result", span.status_message or None)
        arguments, failed = values.get("gen_ai.tool.call.arguments"), event.keywords["ok"] is False
        prints = fingerprints(tool, arguments, result, failed=failed)
        if values.get("error.type") == signals.CANCELLED:  # being stopped is no new work
            prints = fingerprints(tool, None)
        size, phase = base.size_of(result), reported or Phase.MODEL
        return event(EventKind.TOOL_CALL, name=tool, phase=phase, output_size=size, **prints)
    return event(
        EventKind.MODEL_CALL,
        name=text(values.get("gen_ai.response.model", values.get("gen_ai.request.model"))),
        phase=reported or _phase_after(span, values),
        status_code=base.http_status(values.get("error.type"))
        or base.status_in(span.status_message),
        input_tokens=count(values.get("gen_ai.usage.input_tokens")),
        cached_tokens=count(values.get("gen_ai.usage.cache_read.input_tokens")),
        output_tokens=count(values.get("gen_ai.usage.output_tokens")),
        cost_usd=number(values.get("operation.cost")),
    )


def _conversation(values: Attributes) -> str | None:
    """A helper's work belongs to the conversation that called it."""
    return text(values.get("pydantic_ai.root_conversation_id") or values.get(CONVERSATION))


def _shows_an_agent(span: Span, values: Attributes) -> bool:
    """A lone call to a model, with nothing around it and no name, is not an agent."""
    return (
        values.get(OPERATION) not in _MODEL_OPERATIONS
        or span.parent_span_id is not None
        or AGENT in values
        or INSTANCE_ATTRIBUTE in span.resource
    )


def _phase_after(span: Span, values: Attributes) -> Phase:
    reasons = values.get("gen_ai.response.finish_reasons")
    final = isinstance(reasons, list) and any(reason in _FINAL_REASONS for reason in reasons)
    named = AGENT in values or _conversation(values) is not None
    # Inside an agent's run, the run's own end is still to come. Outside one, nothing more may be.
    if span.parent_span_id is not None and (named or not final):
        return Phase.TOOL
    return Phase.PROMPT if final else Phase.UNKNOWN
