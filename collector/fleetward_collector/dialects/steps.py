"""Maps our own step records, made from transcripts, hooks and trajectories, to events."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from fleetward_collector.clients import CLIENTS
from fleetward_collector.clients.conventions import Conventions
from fleetward_collector.dialects import base, turns
from fleetward_collector.dialects.base import Dialect, count, flag, number, text
from fleetward_collector.fingerprints import CallContent, call_content, work_out_together
from fleetward_collector.questions import question_in
from fleetward_collector.steps import ATTRIBUTES, PREFIX, StepKind
from fleetward_collector.unfinished import admission_in
from fleetward_core.events import IN_CHAT, EventKind, Origin, Phase, TelemetryEvent, digest
from fleetward_core.records import Batch, Log, Span

_QUESTION_TOOLS = tuple(tool for client in CLIENTS for tool in client.question_tools)
_CONVENTIONS: dict[str | None, Conventions] = {
    client.name: client.conventions for client in CLIENTS
}
_NO_CONVENTIONS = Conventions()
_PHASES = {phase.value: phase for phase in Phase}
_ASKED: dict[str, Any] = {"name": IN_CHAT, "phase": Phase.PROMPT, "ok": None}
_CALLS = (StepKind.MODEL_CALL, StepKind.TOOL_STARTED, StepKind.TOOL_SKIPPED)
_TOOL_CALL = PREFIX + StepKind.TOOL_CALL
_CONTENT = [ATTRIBUTES[name] for name in ("tool", "arguments", "result", "ok")]


class StepDialect(Dialect):
    needs_deduplication = True

    def __init__(self) -> None:
        self._contents: dict[int, CallContent] = {}  # of the batch in hand, by `id` of the record

    def preview(self, batch: Batch) -> None:
        records: list[Span | Log] = [*batch.spans, *batch.logs]
        self._contents = work_out_together(
            (id(each), _content(each)) for each in records if each.name == _TOOL_CALL
        )

    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return record.name.startswith(PREFIX)

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        step = dict(zip(ATTRIBUTES, map(record.attributes.get, ATTRIBUTES.values()), strict=True))
        conversation, key = text(step["conversation"]), text(step["key"])
        if conversation is None:
            return
        client, subagent = text(record.service), text(step["subagent"])
        event = base.event_maker(
            record,
            origin,
            client,
            conversation,
            subagent=subagent,
            started_at=number(step["started_at"]),
            ok=flag(step["ok"]),
        )
        event = partial(event, key=key)
        if subagent and (parent := text(step["parent"])):
            event = partial(event, parent_run=base.run_of(conversation, parent))
        if call := text(step["call"]):
            event = partial(event, call_id=digest(conversation, "call", call))
        kind = record.name.removeprefix(PREFIX)
        conventions = _CONVENTIONS.get(client, _NO_CONVENTIONS)
        if kind == StepKind.TOOL_CALL:
            content = self._contents.pop(id(record), None) or _content(record)
            yield _tool_call(step, content, conventions, event)
        elif kind in _CALLS:
            yield _call(kind, step, conventions, event)
        else:
            yield from _turn_events(kind, step, conventions, event)


def _call(
    kind: str, step: dict[str, Any], conventions: Conventions, event: "partial[TelemetryEvent]"
) -> TelemetryEvent:
    match kind:
        case StepKind.MODEL_CALL:
            return _model_call(step, event)
        case StepKind.TOOL_STARTED if step["tool"] in _QUESTION_TOOLS:
            return event(EventKind.QUESTION, call_id=None, **_ASKED)
        case StepKind.TOOL_STARTED:
            return _tool_started(step, conventions, event)
    return event(EventKind.TOOL_CALL, name=text(step["tool"]), phase=_phase(step))  # it was skipped


def _turn_events(
    kind: str, step: dict[str, Any], conventions: Conventions, event: "partial[TelemetryEvent]"
) -> Iterator[TelemetryEvent]:
    message = step["message"]
    match kind:
        case StepKind.ATTACHED:
            yield event(EventKind.RUN_STARTED, phase=_phase(step) if step["phase"] else None)
        case StepKind.RUN_STARTED:
            yield event(EventKind.RUN_STARTED, phase=Phase.MODEL, detail=text(message))
        case StepKind.PROMPT | StepKind.CONTINUED:
            yield event(
                **conventions.prompt(message, kind == StepKind.CONTINUED), phase=Phase.MODEL
            )
        case StepKind.COMPACTION:
            yield event(EventKind.COMPACTION, detail=text(message))
        case StepKind.TURN_ENDED if flag(step["ok"]) is False:
            yield event(**turns.failed(message, step["status_code"]))
        case StepKind.TURN_ENDED:
            yield event(**turns.ended(message))
            if not step["subagent"]:
                yield from _cause_of_end(step, event)
        case StepKind.RUN_ENDED:
            yield event(EventKind.TURN_ENDED, phase=Phase.ENDED)
        case StepKind.LOOP_REPORTED:
            yield event(EventKind.LOOP_REPORTED)


def _cause_of_end(
    step: dict[str, Any], event: "partial[TelemetryEvent]"
) -> Iterator[TelemetryEvent]:
    message = step["message"]
    if step["ok"] is None and message is None:
        yield event(EventKind.INTERRUPTED)
    elif question := text(question_in(message)):
        yield event(EventKind.QUESTION, detail=question, **_ASKED)
    elif admission := text(admission_in(message)):
        yield event(EventKind.UNFINISHED, phase=Phase.PROMPT, ok=None, detail=admission)


def _phase(step: dict[str, Any]) -> Phase:
    return _PHASES.get(str(step["phase"]), Phase.UNKNOWN)


def _model_call(step: dict[str, Any], event: "partial[TelemetryEvent]") -> TelemetryEvent:
    return event(
        EventKind.MODEL_CALL,
        name=text(step["model"]),
        phase=None if flag(step["is_side_call"]) else _phase(step),
        amount=count(step["context_window"]),
        status_code=base.http_status(step["status_code"]),
        input_tokens=count(step["input_tokens"]),
        cached_tokens=count(step["cached_tokens"]),
        cache_write_tokens=count(step["cache_write_tokens"]),
        cache_write_1h_tokens=count(step["cache_write_1h_tokens"]),
        output_tokens=count(step["output_tokens"]),
        cost_usd=number(step["cost_usd"]),
    )


def _tool_started(
    step: dict[str, Any], conventions: Conventions, event: "partial[TelemetryEvent]"
) -> TelemetryEvent:
    fields = conventions.tool_started(text(step["tool"]), step["arguments"])
    fields["amount"] = count(step["timeout_s"]) or fields["amount"]
    fields["deliberate_wait"] |= bool(flag(step["waits"]))
    return event(EventKind.TOOL_STARTED, ok=None if conventions.asks_permission else True, **fields)


def _content(record: Span | Log) -> CallContent:
    tool, arguments, result, ok = map(record.attributes.get, _CONTENT)
    return call_content(text(tool), arguments, result, failed=flag(ok) is False)


def _tool_call(
    step: dict[str, Any],
    content: CallContent,
    conventions: Conventions,
    event: "partial[TelemetryEvent]",
) -> TelemetryEvent:
    tool, prints = text(step["tool"]), content.fingerprints()
    prints["deliberate_wait"] |= flag(step["waits"]) or conventions.waits(tool, step["arguments"])
    size = base.size_of(step["result"])
    return event(EventKind.TOOL_CALL, name=tool, phase=Phase.MODEL, output_size=size, **prints)
