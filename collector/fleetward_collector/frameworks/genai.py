"""Maps spans that follow the OpenTelemetry GenAI conventions, or translate to them, to events."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from fleetward_collector.dialects import base
from fleetward_collector.dialects.base import Dialect, count, number, text
from fleetward_collector.dialects.signals import reported_phase
from fleetward_collector.fingerprints import (
    CallContent,
    call_content,
    request_fields,
    work_out_together,
)
from fleetward_collector.frameworks.duplicates import DuplicateCalls
from fleetward_collector.frameworks.message_events import MessageEvents
from fleetward_collector.frameworks.messages import answer_in
from fleetward_collector.frameworks.runs import Node, Run, RunTracker
from fleetward_collector.frameworks.tool_content import PlacedSpan, ToolContent
from fleetward_core import signals
from fleetward_core.content.json_values import json_value
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent, digest
from fleetward_core.genai.attributes import (
    AGENT,
    AGENT_OPERATIONS,
    ARGUMENTS,
    CACHE_WRITE_TOKENS,
    CACHED_TOKENS,
    CALLS,
    CONVERSATION,
    COST,
    INPUT_TOKENS,
    INTERRUPT,
    MODEL_OPERATIONS,
    OPERATION,
    OUTPUT_TOKENS,
    RESULT,
    TOOL,
    TOOL_NAME,
)
from fleetward_core.genai.conventions import genai_attributes
from fleetward_core.provider_errors import status_of_error
from fleetward_core.records import STATUS_ERROR, Attributes, Batch, Log, Span

_FINAL_REASONS = ("stop", "end_turn")
_ROUNDS_OF_A_LOOP = 2


class GenAiDialect(Dialect):
    def __init__(self) -> None:
        self._runs = RunTracker()
        self._duplicate_calls = DuplicateCalls()
        self._messages = MessageEvents()
        self._tool_content = ToolContent()
        # Of the batch in hand, by record id.
        self._spans: dict[int, list[PlacedSpan]] = {}
        self._duplicates: set[int] = set()
        self._contents: dict[int, CallContent] = {}  # by `id` of a tool span's values

    def preview(self, batch: Batch) -> None:
        """Places the whole batch first, as often only a parent span has a conversation's id."""
        values = {span.id: genai_attributes(span) for span in batch.spans}
        nodes = self._runs.place(batch.spans, values)
        self._messages.preview(batch.logs)
        spans = [span for span in batch.spans if span.id in nodes]
        self._duplicates = self._duplicate_calls.find(spans, values)
        placed = {span.id: PlacedSpan(span, values[span.id], nodes[span.id]) for span in spans}
        in_order = self._tool_content.reorder(
            [one for key, one in placed.items() if key not in self._duplicates]
        )
        self._spans = {key: [one] for key, one in placed.items()} | in_order
        self._contents = work_out_together(
            (id(own), _content(span, own))
            for span, own, _ in chain.from_iterable(in_order.values())
            if own.get(OPERATION) == TOOL and span.name != signals.START_MARKER
        )

    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        if isinstance(record, Log):
            return self._messages.recognises(record)
        return record.id in self._spans

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        if isinstance(record, Log):
            yield from self._messages.of_log(record)
            return
        for placed in self._spans[record.id]:
            for event in self._of_span(*placed, origin):
                event.received_at = record.received_at
                yield event

    def _of_span(
        self, span: Span, values: Attributes, node: Node, origin: Origin
    ) -> Iterator[TelemetryEvent]:
        ok = _is_ok(span, values)
        if run := node.run:
            if agent := text(values.get(AGENT)):
                run.agent, run.agent_failed = agent, not ok and "agent.name" in values
            elif node.operation in AGENT_OPERATIONS and not (ok or node.ends or node.rests):
                run.agent_failed = run.is_resting
            event = _event_maker(span, origin, run)
            if span.name == signals.START_MARKER:
                yield _start(values, run, event)
                return
            if INTERRUPT in values:
                run.top.question, run.top.asked_at = text(values[INTERRUPT]), span.occurred_at
            elif values.get(OPERATION) in CALLS:
                yield from self._call(span, values, node, run, partial(event, ok=ok))
        ended = node.ends or ((run,) if run and node.rests else ())
        for position, run in enumerate(ended):
            event = partial(_event_maker(span, origin, run), ok=ok and not run.agent_failed)
            yield _ending(span, node, run, position, event)

    def _call(
        self, span: Span, values: Attributes, node: Node, run: Run, event: "partial[TelemetryEvent]"
    ) -> Iterator[TelemetryEvent]:
        if span.started_at > run.top.asked_at:
            run.top.question = None
        phase = reported_phase(values)
        if values[OPERATION] in MODEL_OPERATIONS:
            yield from self._messages.of_span(span, values, run, event)
        if span.id in self._duplicates:
            if phase in (None, Phase.MODEL) or values[OPERATION] == TOOL:
                return
            values = {OPERATION: values[OPERATION]}  # only the end of the work is news
        if values[OPERATION] == TOOL:
            content = self._contents.pop(id(values), None) or _content(span, values)
            call = _tool_call(span, values, content, event)
            call.call_id = digest(span.span_id) if node.is_marked else None
            call.phase = phase or (Phase.UNKNOWN if run.is_lone else Phase.MODEL)
        else:
            call = _model_call(span, values, event)
            call.phase = phase or _phase_after(span, values, node, run)
        if (ended_at := run.ended_at) and span.started_at <= ended_at < span.occurred_at:
            call.occurred_at, call.phase = ended_at, None  # it counts, and reopens nothing
        yield call


def _event_maker(span: Span, origin: Origin, run: Run) -> "partial[TelemetryEvent]":
    run.is_reported = True
    return base.event_maker(
        span,
        origin,
        text(span.service),
        run.conversation,
        agent=run.top.agent,
        started_at=span.started_at,
        run=run.id,
        parent_run=run.parent.id if run.parent else None,
        subagent=(run.agent or run.id.rpartition("/")[2]) if run.parent else None,
    )


def _start(values: Attributes, run: Run, event: "partial[TelemetryEvent]") -> TelemetryEvent:
    span_id = text(values.get(signals.SPAN_ID))
    if values.get(OPERATION) == TOOL:
        tool = text(values.get(TOOL_NAME))
        return event(
            EventKind.TOOL_STARTED,
            name=tool,
            phase=Phase.TOOL,
            ok=True,
            call_id=digest(span_id) if span_id else None,
            **request_fields(tool, values.get(ARGUMENTS)),
        )
    if values.get(OPERATION) in MODEL_OPERATIONS:
        model = text(values.get("gen_ai.request.model"))
        return event(EventKind.MODEL_STARTED, name=model, phase=Phase.MODEL)
    prompt = base.prompt_of(values.get(signals.TEXT))
    run.has_prompt, run.task = True, prompt["detail"]
    if run.parent:
        prompt["kind"] = EventKind.RUN_STARTED
    return event(**prompt, phase=Phase.MODEL)


def _ending(
    span: Span, node: Node, run: Run, position: int, event: "partial[TelemetryEvent]"
) -> TelemetryEvent:
    """The end of a request ends its run for good, unless the sender reports another phase."""
    if run.question:
        key = (span.trace_id, run.asked_at)
        return event(EventKind.QUESTION, key, phase=Phase.PROMPT, ok=None, detail=run.question)
    # Inside something like ADK's `LoopAgent`, the next round may be under way already.
    rest = Phase.UNKNOWN if run.rounds >= _ROUNDS_OF_A_LOOP else Phase.PROMPT
    phase = reported_phase(span.attributes) or (Phase.ENDED if node.ends else rest)
    return event(
        EventKind.TURN_ENDED,
        (span.id, run.id) if position else None,
        phase=Phase.PROMPT if run.parent or phase == Phase.MODEL else phase,
        detail=text(span.status_message),
        status_code=status_of_error(span.status_message, base.status_in(span.status_message)),
    )


def _is_ok(span: Span, values: Attributes) -> bool:
    return span.status_code != STATUS_ERROR and not values.get("error.type")


def _tool(span: Span, values: Attributes) -> str | None:
    return text(values.get(TOOL_NAME)) or text(span.name.rpartition(" ")[2])


def _result(span: Span, values: Attributes) -> object:
    return values.get(RESULT, span.status_message or None)


def _content(span: Span, values: Attributes) -> CallContent:
    tool = _tool(span, values)
    if values.get("error.type") == signals.CANCELLED:  # being stopped is no new work
        return call_content(tool, None)
    failed = not _is_ok(span, values)
    return call_content(tool, values.get(ARGUMENTS), _result(span, values), failed=failed)


def _tool_call(
    span: Span, values: Attributes, content: CallContent, event: "partial[TelemetryEvent]"
) -> TelemetryEvent:
    return event(
        EventKind.TOOL_CALL,
        name=_tool(span, values),
        output_size=base.size_of(_result(span, values)),
        **content.fingerprints(),
    )


def _model_call(span: Span, values: Attributes, event: "partial[TelemetryEvent]") -> TelemetryEvent:
    return event(
        EventKind.MODEL_CALL,
        name=text(values.get("gen_ai.response.model", values.get("gen_ai.request.model"))),
        status_code=base.http_status(values.get("error.type"))
        or base.status_in(span.status_message),
        input_tokens=count(values.get(INPUT_TOKENS)),
        cached_tokens=count(values.get(CACHED_TOKENS)),
        cache_write_tokens=count(values.get(CACHE_WRITE_TOKENS)),
        output_tokens=count(values.get(OUTPUT_TOKENS)),
        cost_usd=number(values.get(COST)),
        output_text=answer_in(values),
    )


def _phase_after(span: Span, values: Attributes, node: Node, run: Run) -> Phase:
    reasons = json_value(values.get("gen_ai.response.finish_reasons"))
    final = isinstance(reasons, list) and any(reason in _FINAL_REASONS for reason in reasons)
    in_agent = node.in_agent or node.in_tool or AGENT in values or CONVERSATION in values
    # Inside an agent's run, the run's own end is still to come. Outside one, nothing more may be.
    if not run.is_lone and span.parent_span_id is not None and (in_agent or not final):
        return Phase.TOOL
    return Phase.PROMPT if final else Phase.UNKNOWN
