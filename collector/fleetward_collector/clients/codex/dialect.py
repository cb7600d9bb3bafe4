"""Maps Codex's telemetry to events. Logs give all but a turn's end, which is a span."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from fleetward_collector.bounded import BoundedMap, CallKeys
from fleetward_collector.dialects import base
from fleetward_collector.dialects.base import Dialect, count, flag, text
from fleetward_collector.fingerprints import fingerprints
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import Log, Span

# The lines that Codex puts before a command's output.
_WRAPPING = re.compile(
    r"(?:(?:Chunk ID|Wall time|Process|Original|Total output|Exit code).*\n)+Output:\n?"
)
_EXIT_CODE = re.compile(r"(?:Process exited with code|Exit code:) (-?\d+)")
_STILL_RUNNING = "Process running with session ID"
_STREAMING_EVERY_S = 10


class CodexDialect(Dialect):
    needs_deduplication = True

    def __init__(self) -> None:
        self._keys = CallKeys()
        self._last_prompted: BoundedMap[str] = BoundedMap()  # by process
        self._side_conversations: BoundedMap[str] = (
            BoundedMap()
        )  # from a side conversation to its main one

    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        if isinstance(record, Log):
            return record.name.startswith("codex.")
        return record.name == "session_task.turn"

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        values = record.attributes
        conversation = text(values.get("conversation.id") or values.get("thread.id"))
        if conversation is None:
            return
        self._remember(record, conversation)
        served = self._side_conversations.get(conversation)
        event = base.event_maker(record, origin, "codex", served or conversation)
        if isinstance(record, Span):
            if served is None:
                yield event(EventKind.TURN_ENDED, started_at=record.started_at, phase=Phase.PROMPT)
            return
        for found in _log_events(record, event, partial(self._keys.key, record.id, conversation)):
            if served is None:
                yield found
            elif served and found.kind == EventKind.MODEL_CALL:  # only its tokens count
                found.phase = found.run = None
                yield found

    def _remember(self, record: Span | Log, conversation: str) -> None:
        values, process = record.attributes, str(sorted(record.resource.items()))
        if (
            record.name == "codex.user_prompt"
            and self._side_conversations.get(conversation) is None
        ):
            self._last_prompted.put(process, conversation)
        elif (
            # The thread that writes a session's title has no tools and may ask nobody.
            record.name == "codex.conversation_starts"
            and values.get("originator") == "codex-tui"
            and values.get("approval_policy") == "never"
            and values.get("sandbox_policy") == "read-only"
            and not values.get("mcp_servers")
        ):
            self._side_conversations.put(conversation, self._last_prompted.get(process) or "")


def _log_events(
    log: Log, event: "partial[TelemetryEvent]", key_of: Callable[..., str]
) -> Iterator[TelemetryEvent]:
    values = log.attributes
    model, stream_event = text(values.get("model")), text(values.get("event.kind")) or ""
    tool, call_id = text(values.get("tool_name")), text(values.get("call_id"))
    match log.name.removeprefix("codex."):
        case "user_prompt":
            yield event(**base.prompt_of(values.get("prompt")), phase=Phase.MODEL)
        case "api_request" | "sse_event" if "error.message" in values:
            status = base.http_status(values.get("http.response.status_code"))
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
        case "sse_event" if stream_event.endswith(".delta"):
            yield event(EventKind.STREAMING, log.occurred_at // _STREAMING_EVERY_S)
        case "tool_decision" if str(values.get("decision")).startswith("approved"):
            yield event(EventKind.TOOL_STARTED, call_id, name=tool, phase=Phase.TOOL)
        case "tool_result":
            yield _tool_call(log, partial(event, EventKind.TOOL_CALL, call_id), tool)


def _tool_call(log: Log, event: "partial[TelemetryEvent]", tool: str | None) -> TelemetryEvent:
    outcome = unwrapped(log.attributes.get("output"))
    # A command that exits with 1 is reported as a success.
    ok = False if outcome.ok is False else flag(log.attributes.get("success"))
    prints = fingerprints(tool, log.attributes.get("arguments"), outcome.output, failed=ok is False)
    prints["deliberate_wait"] |= outcome.still_running  # polling a command is not a loop
    return event(
        name=tool,
        started_at=base.start_of(log),
        phase=Phase.MODEL,
        ok=ok,
        output_size=base.size_of(outcome.output),
        **prints,
    )


class CommandResult(NamedTuple):
    """A shell command's output and outcome, without Codex's wrapping."""

    output: Any
    ok: bool | None = None
    still_running: bool = False


def unwrapped(output: Any) -> CommandResult:
    """Separates a command's output from the header or JSON that Codex wraps it in."""
    if isinstance(output, str) and (wrapping := _WRAPPING.match(output)):
        exit_code = _EXIT_CODE.search(wrapping[0])
        ok = exit_code is None or exit_code[1] == "0"
        return CommandResult(output[wrapping.end() :], ok, _STILL_RUNNING in wrapping[0])
    wrapper = base.json_object(output)
    if "exit_code" in (metadata := base.json_object(wrapper.get("metadata"))):
        return CommandResult(wrapper.get("output"), text(metadata["exit_code"]) == "0")
    return CommandResult(output)
