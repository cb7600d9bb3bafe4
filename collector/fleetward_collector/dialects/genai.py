"""Spans that follow the OpenTelemetry GenAI conventions, as pydantic-ai's do."""

from collections.abc import Iterator

from fleetward_collector.dialects import base
from fleetward_collector.dialects.base import Dialect, Recent, count, number, text
from fleetward_collector.fingerprints import fingerprints
from fleetward_core.events import Event, EventKind, Origin, Phase
from fleetward_core.records import STATUS_ERROR, Batch, Log, Span
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE

_OPERATION = "gen_ai.operation.name"
_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")
_AGENT_OPERATIONS = ("invoke_agent", "invoke_workflow")
_AGENT_WORK = (*_MODEL_OPERATIONS, *_AGENT_OPERATIONS, "execute_tool")
_FINAL_REASONS = ("stop", "end_turn")


class GenAi(Dialect):
    def __init__(self) -> None:
        self._conversations: Recent[str] = Recent()  # by trace, for spans that name none

    def preview(self, batch: Batch) -> None:
        """Children are exported before their parents, and often only a parent has the id."""
        work = [span for span in batch.spans if span.attributes.get(_OPERATION) in _AGENT_WORK]
        for span in sorted(work, key=lambda span: span.started_at):
            if self._conversations.get(span.trace_id) is None and (named := _conversation(span)):
                self._conversations.put(span.trace_id, named)
        for span in work:
            if self._conversations.get(span.trace_id) is None and _shows_an_agent(span):
                self._conversations.put(span.trace_id, span.trace_id)

    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return isinstance(record, Span) and self._conversations.get(record.trace_id) is not None

    def events(self, record: Span | Log, origin: Origin) -> Iterator[Event]:
        assert isinstance(record, Span)
        span, values = record, record.attributes
        of_trace = self._conversations.get(span.trace_id) or span.trace_id
        # A trace that began without an id keeps its own, or its end would close nothing.
        conversation = of_trace if of_trace == span.trace_id else _conversation(span) or of_trace
        is_helper = text(values.get("gen_ai.conversation.id")) not in (None, _conversation(span))
        event = base.event_maker(
            span,
            origin,
            text(span.service),
            conversation,
            started_at=span.started_at,
            subagent=text(values.get("gen_ai.agent.name")) if is_helper else None,
            ok=span.status_code != STATUS_ERROR and not values.get("error.type"),
        )
        operation = values.get(_OPERATION)
        if operation == "execute_tool":
            tool = text(values.get("gen_ai.tool.name")) or text(span.name.rpartition(" ")[2])
            result = values.get("gen_ai.tool.call.result", span.status_message or None)
            prints = fingerprints(tool, values.get("gen_ai.tool.call.arguments"), result)
            yield event(EventKind.TOOL_CALL, name=tool, phase=Phase.MODEL, **prints)
        elif operation in _MODEL_OPERATIONS:
            yield event(
                EventKind.MODEL_CALL,
                name=text(values.get("gen_ai.response.model", values.get("gen_ai.request.model"))),
                phase=_phase_after(span),
                status_code=base.http_status(values.get("error.type")),
                input_tokens=count(values.get("gen_ai.usage.input_tokens")),
                output_tokens=count(values.get("gen_ai.usage.output_tokens")),
                cost_usd=number(values.get("operation.cost")),
            )
        elif (operation in _AGENT_OPERATIONS and not is_helper) or span.parent_span_id is None:
            yield event(EventKind.TURN_ENDED, phase=Phase.ENDED)


def _conversation(span: Span) -> str | None:
    """A helper's work belongs to the conversation that called it."""
    values = span.attributes
    return text(
        values.get("pydantic_ai.root_conversation_id") or values.get("gen_ai.conversation.id")
    )


def _shows_an_agent(span: Span) -> bool:
    """A lone call to a model, with nothing around it and no name, is not an agent."""
    return (
        span.attributes.get(_OPERATION) not in _MODEL_OPERATIONS
        or span.parent_span_id is not None
        or "gen_ai.agent.name" in span.attributes
        or INSTANCE_ATTRIBUTE in span.resource
    )


def _phase_after(span: Span) -> Phase:
    reasons = span.attributes.get("gen_ai.response.finish_reasons")
    final = isinstance(reasons, list) and any(reason in _FINAL_REASONS for reason in reasons)
    named = "gen_ai.agent.name" in span.attributes or _conversation(span) is not None
    # Inside an agent's run, the run's own end is still to come. Outside one, nothing more may be.
    if span.parent_span_id is not None and (named or not final):
        return Phase.TOOL
    return Phase.PROMPT if final else Phase.UNKNOWN
