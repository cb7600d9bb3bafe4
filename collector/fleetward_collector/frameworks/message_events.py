"""Makes events of a model call's input: the task, and tool calls that have no span."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.dialects import base
from fleetward_collector.fingerprints import fingerprints
from fleetward_collector.frameworks.messages import ModelInput, has_messages, input_of
from fleetward_collector.frameworks.runs import Run
from fleetward_core import signals
from fleetward_core.events import EventKind, Phase, TelemetryEvent
from fleetward_core.records import Attributes, Log, Span

_CALLS_REMEMBERED = 2000


@dataclass(slots=True)
class _ModelCall:
    input: ModelInput | None = None  # from its log records
    last_log_id: int | None = None
    run: Run | None = None
    event: "partial[TelemetryEvent] | None" = None


class MessageEvents:
    """Log records wait for their span, because any spans of their tools arrive before it."""

    def __init__(self) -> None:
        self._calls: BoundedMap[_ModelCall] = BoundedMap(_CALLS_REMEMBERED)  # by span id
        self._told_by: BoundedMap[str] = BoundedMap()  # for each tool call, a span's id

    def recognises(self, log: Log) -> bool:
        return log.span_id is not None and has_messages(log)

    def preview(self, logs: list[Log]) -> None:
        for log in filter(self.recognises, logs):
            call = self._call(log.span_id or "")
            call.input = call.input or ModelInput()
            call.input.add_log(log)
            call.last_log_id = log.id

    def of_log(self, log: Log) -> Iterator[TelemetryEvent]:
        """The events of a model call whose span came before its log records."""
        call = self._call(log.span_id or "")
        if not (call.input and call.run and call.event) or log.id != call.last_log_id:
            return
        events = list(self._tool_calls(log.span_id or "", call, call.input))
        if call.run.task is None and (task := base.text(call.input.prompt)):
            call.run.task = task
            events.append(call.event(EventKind.STATUS, detail=task))
        for event in events:
            event.received_at = max(event.received_at, log.received_at)
            yield event

    def of_span(
        self, span: Span, values: Attributes, run: Run, event: "partial[TelemetryEvent]"
    ) -> Iterator[TelemetryEvent]:
        is_first, run.has_prompt = not run.has_prompt, True
        if run.has_tool_spans and not is_first and (run.task or run.parent):
            return
        call = self._call(span.span_id)
        # The calls ended at some time before the request. How long they took is unknown.
        call.run = run
        call.event = partial(event, occurred_at=span.started_at, started_at=None, ok=None)
        # The span's own messages are not kept, since they may be megabytes.
        if (sent := input_of(span, values, call.input)) is None:
            return
        yield from self._tool_calls(span.span_id, call, sent)
        prompt = base.prompt_of(sent.prompt)
        if prompt["detail"] in (None, run.task) or run.parent:
            return
        # Any later message may be a tool's own question to a model, which begins no new task.
        if is_first and not (run.is_lone or signals.RUN in values):
            yield call.event(**prompt, phase=Phase.MODEL)
        elif run.is_lone or run.task is None:
            yield call.event(EventKind.STATUS, detail=prompt["detail"])
        run.task = prompt["detail"]

    def _call(self, span_id: str) -> _ModelCall:
        call = self._calls.get(span_id) or _ModelCall()
        self._calls.put(span_id, call)
        return call

    def _tool_calls(
        self, span_id: str, call: _ModelCall, sent: ModelInput
    ) -> Iterator[TelemetryEvent]:
        if call.run is None or call.event is None or call.run.has_tool_spans:
            return
        for key, name, arguments, result, _ in sent.calls:
            # A request that is tried again, or traced twice, repeats its messages.
            unique = f"{call.run.conversation} {call.run.id} {key}"
            if self._told_by.get(unique) in (None, span_id):
                self._told_by.put(unique, span_id)
                yield call.event(
                    EventKind.TOOL_CALL,
                    unique,
                    name=name,
                    call_id=None,
                    output_size=base.size_of(result),
                    **fingerprints(name, arguments, result),
                )
