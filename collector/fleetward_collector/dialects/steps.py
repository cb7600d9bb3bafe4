"""Maps our own step records, made from transcripts, hooks and trajectories, to events."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from fleetward_collector.clients import CLIENTS
from fleetward_collector.dialects import base
from fleetward_collector.dialects.base import Dialect, count, flag, number, text
from fleetward_collector.fingerprints import fingerprints, request_fields
from fleetward_collector.questions import question_in
from fleetward_collector.steps import ATTRIBUTES, PREFIX, StepKind
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import Log, Span

_QUESTION_TOOLS = tuple(tool for client in CLIENTS for tool in client.question_tools)


class StepDialect(Dialect):
    needs_deduplication = True

    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return record.name.startswith(PREFIX)

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        step = {field: record.attributes.get(name) for field, name in ATTRIBUTES.items()}
        conversation, key = text(step["conversation"]), text(step["key"])
        if conversation is None:
            return
        event = base.event_maker(
            record,
            origin,
            text(record.service),
            conversation,
            key=key,
            subagent=text(step["subagent"]),
            started_at=number(step["started_at"]),
            ok=flag(step["ok"]),
        )
        match kind := record.name.removeprefix(PREFIX):
            case StepKind.PROMPT:
                yield event(**base.prompt_of(step["message"]), phase=Phase.MODEL)
            case StepKind.MODEL_CALL:
                yield _model_call(step, event)
            case StepKind.TOOL_STARTED if step["tool"] in _QUESTION_TOOLS:
                yield event(EventKind.QUESTION, phase=Phase.PROMPT, ok=None)
            case StepKind.TOOL_STARTED | StepKind.TOOL_CALL:
                yield _tool_event(EventKind(kind), step, event)
            case StepKind.TURN_ENDED:
                yield event(EventKind.TURN_ENDED, phase=Phase.PROMPT)
                if question := text(question_in(step["message"])):
                    yield event(EventKind.QUESTION, phase=Phase.PROMPT, ok=None, detail=question)
            case StepKind.RUN_ENDED:
                yield event(EventKind.TURN_ENDED, phase=Phase.ENDED)
            case StepKind.LOOP_REPORTED:
                yield event(EventKind.LOOP_REPORTED)


def _model_call(step: dict[str, Any], event: "partial[TelemetryEvent]") -> TelemetryEvent:
    return event(
        EventKind.MODEL_CALL,
        name=text(step["model"]),
        phase=next((phase for phase in Phase if phase == step["phase"]), Phase.UNKNOWN),
        status_code=base.http_status(step["status_code"]),
        input_tokens=count(step["input_tokens"]),
        cached_tokens=count(step["cached_tokens"]),
        output_tokens=count(step["output_tokens"]),
        cost_usd=number(step["cost_usd"]),
    )


def _tool_event(
    kind: EventKind, step: dict[str, Any], event: "partial[TelemetryEvent]"
) -> TelemetryEvent:
    tool = text(step["tool"])
    if kind == EventKind.TOOL_STARTED:
        return event(kind, name=tool, phase=Phase.TOOL, **request_fields(tool, step["arguments"]))
    prints = fingerprints(tool, step["arguments"], step["result"], failed=flag(step["ok"]) is False)
    prints["deliberate_wait"] |= bool(flag(step["waits"]))
    size = base.size_of(step["result"])
    return event(kind, name=tool, phase=Phase.MODEL, output_size=size, **prints)
