"""Maps Codex's telemetry to events. Logs give all but a turn's end, which is a span."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from fleetward_collector.bounded import BoundedMap, CallKeys
from fleetward_collector.clients.codex import scripts
from fleetward_collector.clients.codex.conventions import CONVENTIONS
from fleetward_collector.clients.codex.results import CommandResult, unwrapped
from fleetward_collector.clients.codex.thread_index import ThreadIndex
from fleetward_collector.dialects import base, turns
from fleetward_collector.dialects.base import Dialect, count, flag, text
from fleetward_collector.fingerprints import fingerprints
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import Batch, Log, Span

_STREAMING_EVERY_S = 10
_REQUESTS = (
    "api_request",
    "sse_event",
    "websocket_connect",
    "websocket_request",
    "websocket_event",
)
_GIVES_UP_WITHIN_S = 1  # of the error of a request's last attempt


class CodexDialect(Dialect):
    needs_deduplication = True

    def __init__(self) -> None:
        self._keys = CallKeys()
        self._threads = ThreadIndex()
        self._scripts: BoundedMap[scripts.Scripts] = BoundedMap(2000)  # by thread
        self._errors: BoundedMap[tuple[float, Any, Any]] = BoundedMap(2000)  # each thread's latest

    def preview(self, batch: Batch) -> None:
        for log in batch.logs:
            self._threads.learn(log)

    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        if isinstance(record, Log):
            return record.name.startswith("codex.")
        return record.name == "session_task.turn"

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        values = record.attributes
        thread = text(values.get("conversation.id") or values.get("thread.id"))
        if thread is None or (owner := self._threads.owner_of(thread)) is None:
            return
        event = base.event_maker(
            record, origin, "codex", owner.conversation, subagent=owner.subagent
        )
        if owner.parent:
            event = partial(event, parent_run=base.run_of(owner.conversation, owner.parent))
        if isinstance(record, Span):
            if not owner.is_side_job:
                yield event(started_at=record.started_at, **self._ending(record, thread))
            return
        if "error.message" in values:
            self._errors.put(thread, (record.occurred_at, values["error.message"], _status(record)))
        running = self._scripts.get(thread) or scripts.Scripts()
        self._scripts.put(thread, running)
        if scripts.is_inner(values.get("call_id")):
            if "output" in values:
                running.command_ended(_succeeded(record, unwrapped(values["output"])))
            return
        key_of = partial(self._keys.key, record.id, thread)
        for found in _log_events(record, event, key_of, running):
            if owner.subagent and found.kind == EventKind.PROMPT:
                # No RUN_STARTED: its end is a span, and spans may not be exported.
                found.kind = EventKind.CONTINUED
            if not owner.is_side_job:
                yield found
            elif found.kind == EventKind.MODEL_CALL:  # only its tokens count
                found.phase = found.run = None
                yield found

    def _ending(self, span: Span, thread: str) -> dict[str, Any]:
        """The span of a turn that failed has no status."""
        at, error, status = self._errors.get(thread) or (0.0, None, None)
        has_failed = error and 0 <= span.occurred_at - at < _GIVES_UP_WITHIN_S
        return turns.failed(error, status) if has_failed else turns.ended()


def _log_events(
    log: Log, event: "partial[TelemetryEvent]", key_of: Callable[..., str], running: scripts.Scripts
) -> Iterator[TelemetryEvent]:
    values = log.attributes
    model, stream_event = text(values.get("model")), text(values.get("event.kind")) or ""
    tool, call_id = text(values.get("tool_name")), text(values.get("call_id"))
    match log.name.removeprefix("codex."):
        case "user_prompt":
            said = values.get("prompt")
            yield event(**CONVENTIONS.prompt(said), phase=Phase.MODEL)
        case name if name in _REQUESTS and "error.message" in values:
            status = _status(log)
            yield event(
                EventKind.MODEL_CALL, name=model, phase=Phase.UNKNOWN, ok=False, status_code=status
            )
        # The end of a response is logged twice, and only the second time with its tokens.
        case "sse_event" if "input_token_count" in values:
            read, written = (
                count(values["input_token_count"]),
                count(values.get("output_token_count")),
            )
            yield event(
                EventKind.MODEL_CALL,
                key_of(read, written),
                name=model,
                phase=Phase.UNKNOWN,
                ok=True,
                input_tokens=read,
                cached_tokens=count(values.get("cached_token_count")),
                output_tokens=written,
            )
        case "sse_event" | "websocket_event" if stream_event.endswith(".delta"):
            yield event(EventKind.STREAMING, log.occurred_at // _STREAMING_EVERY_S)
        case "tool_decision" if str(values.get("decision")).startswith("approved"):
            started = CONVENTIONS.tool_started(tool, None)
            yield event(EventKind.TOOL_STARTED, call_id, ok=True, **started)
        case "tool_result":
            yield _tool_call(log, partial(event, EventKind.TOOL_CALL, call_id), running)


def _status(log: Log) -> int | None:
    """A WebSocket's error has its status only in its text."""
    named = base.status_in(log.attributes.get("error.message"))
    return base.http_status(log.attributes.get("http.response.status_code")) or named


def _succeeded(log: Log, outcome: CommandResult) -> bool | None:
    """A command that exits with 1 is reported as a success."""
    return False if outcome.ok is False else flag(log.attributes.get("success"))


def _tool_call(
    log: Log, event: "partial[TelemetryEvent]", running: scripts.Scripts
) -> TelemetryEvent:
    values = log.attributes
    call = scripts.call_of(text(values.get("tool_name")), values.get("arguments"))
    tool, arguments, outcome = running.result(*call, values.get("output"))
    if outcome.declined:
        return event(name=tool, started_at=base.start_of(log), phase=Phase.UNKNOWN)
    ok = _succeeded(log, outcome)
    prints = fingerprints(tool, arguments, outcome.output, failed=ok is False)
    # Polling a command is not a loop.
    prints["deliberate_wait"] |= outcome.still_running or CONVENTIONS.waits(tool, arguments)
    return event(
        name=tool,
        started_at=base.start_of(log),
        phase=Phase.MODEL,
        ok=ok,
        output_size=base.size_of(outcome.output),
        **prints,
    )
