"""Maps Claude Code's telemetry to events.

The end of a turn comes from a span. Every other event comes from a log record.
"""

from collections.abc import Iterator
from functools import partial

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.clients.claude.conventions import CANCELLED, CONVENTIONS
from fleetward_collector.clients.claude.endings import TurnEndings
from fleetward_collector.dialects import base, turns
from fleetward_collector.dialects.base import Dialect, count, flag, number, text
from fleetward_collector.fingerprints import fingerprints
from fleetward_core.content.json_values import json_object
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import Batch, Log, Span

_PREFIX = "claude_code."
_SDK_SCOPE = "openinference.instrumentation.claude_agent_sdk"
# A model call whose `query_source` starts with one of these is the agent's work. Other calls are
# side jobs, such as writing the conversation's title.
_CONVERSATION_SOURCES = ("repl_main_thread", "sdk", "agent")


class ClaudeDialect(Dialect):
    needs_deduplication = True

    def __init__(self) -> None:
        self._endings = TurnEndings()
        self._own_traces: BoundedMap[bool] = BoundedMap()

    def preview(self, batch: Batch) -> None:
        records: list[Span | Log] = [*batch.spans, *batch.logs]
        for record in records:
            if record.trace_id and _is_own(record):
                self._own_traces.put(record.trace_id, True)

    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return _is_own(record) or self._repeats_a_tool_call(record)

    def _repeats_a_tool_call(self, record: Span | Log) -> bool:
        """The Agent SDK gives its trace to Claude Code, and may be instrumented as well."""
        is_tool = record.scope == _SDK_SCOPE and "tool.name" in record.attributes
        return is_tool and bool(self._own_traces.get(record.trace_id or ""))

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        session = text(record.attributes.get("session.id") or record.resource.get("session.id"))
        if session is None or record.scope == _SDK_SCOPE:
            return
        subagent = text(record.attributes.get("agent_id"))
        event = base.event_maker(record, origin, "claude", session, subagent=subagent)
        if subagent and (parent := text(record.attributes.get("parent_agent_id"))):
            event = partial(event, parent_run=base.run_of(session, parent))
        is_main_work = subagent is None and _is_work(record)
        if isinstance(record, Log):
            if is_main_work and record.name.endswith("assistant_response"):
                self._endings.note_answer(session, record)
            yield from _log_events(record, event)
        elif is_main_work and record.name == "claude_code.llm_request":
            self._endings.note_request(session, record)
        elif record.name == "claude_code.interaction":
            yield event(started_at=record.started_at, **self._endings.ending(session, record))


def _is_own(record: Span | Log) -> bool:
    label = record.body if isinstance(record, Log) else record.name
    return record.service == "claude-code" or (isinstance(label, str) and label.startswith(_PREFIX))


def _log_events(log: Log, event: "partial[TelemetryEvent]") -> Iterator[TelemetryEvent]:
    values = log.attributes
    tool, call_id = text(values.get("tool_name")), text(values.get("tool_use_id"))
    match log.name.removeprefix(_PREFIX):
        case "user_prompt":
            # A slash command may never reach the model.
            phase = Phase.UNKNOWN if "command_name" in values else Phase.MODEL
            said = values.get("prompt")
            prompt = CONVENTIONS.prompt(said)
            yield event(**prompt, key=text(values.get("message.uuid")), phase=phase)
        case "api_request" | "api_error":
            yield _model_call(log, event)
        case "tool_decision" if values.get("decision") == "accept":
            started = CONVENTIONS.tool_started(tool, values.get("tool_parameters"))
            yield event(EventKind.TOOL_STARTED, call_id, ok=True, **started)
        case "tool_decision" if str(values.get("source")).startswith("user_"):  # declined
            yield event(EventKind.TOOL_CALL, call_id, name=tool, phase=Phase.UNKNOWN)
        case "compaction":
            ok = flag(values.get("success")) is not False
            yield event(EventKind.COMPACTION, ok=ok, detail=text(values.get("error")))
        case "subagent_completed" if values.get("agent_id"):
            yield event(**turns.ended())
        case "tool_result" if str(values.get("error")).startswith(CANCELLED):
            yield event(EventKind.TOOL_CALL, call_id, name=tool, phase=Phase.MODEL)
        case "tool_result":
            # A failed command reports neither its output nor its size: its result is unknown.
            size = count(values.get("tool_result_size_bytes"))
            yield event(
                EventKind.TOOL_CALL,
                call_id,
                name=tool,
                started_at=base.start_of(log),
                phase=Phase.MODEL,
                ok=flag(values.get("success")),
                output_size=size,
                **fingerprints(tool, _arguments(log), result_size=size),
            )


def _arguments(log: Log) -> object:
    arguments = log.attributes.get("tool_input")
    parsed = json_object(arguments)
    if not parsed or "command" in parsed:
        return arguments
    # Claude Code truncates long values, so two large edits could look alike without their size.
    return {**parsed, "size": log.attributes.get("tool_input_size_bytes")}


def _is_work(record: Span | Log) -> bool:
    values = record.attributes
    source = text(values.get("query_source") or values.get("query_source_safe"))
    return source is None or source.startswith(_CONVERSATION_SOURCES)


def _model_call(log: Log, event: "partial[TelemetryEvent]") -> TelemetryEvent:
    values = log.attributes
    return event(
        EventKind.MODEL_CALL,
        text(values.get("request_id")),
        name=text(values.get("model")),
        started_at=base.start_of(log),
        # What follows is a tool, a dialog or the end of the turn, and nothing says which.
        phase=Phase.UNKNOWN if _is_work(log) else None,
        amount=count(values.get("context_window_size")),
        ok=not log.name.endswith("api_error") and values.get("request_status") != "failed",
        status_code=base.http_status(values.get("status_code")),
        input_tokens=count(
            values.get("input_tokens"),
            values.get("cache_read_tokens"),
            values.get("cache_creation_tokens"),
        ),
        cached_tokens=count(values.get("cache_read_tokens")),
        cache_write_tokens=count(values.get("cache_creation_tokens")),
        output_tokens=count(values.get("output_tokens")),
        cost_usd=number(values.get("cost_usd")),
    )
