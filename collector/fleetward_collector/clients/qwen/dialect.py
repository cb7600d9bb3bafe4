"""Maps Qwen Code's telemetry to events. Only a turn's span is read: the rest repeat its logs."""

from collections.abc import Iterator
from functools import partial

from fleetward_collector.clients.qwen.conventions import CONVENTIONS, unwrapped
from fleetward_collector.dialects import base, turns
from fleetward_collector.dialects.base import Dialect, count, flag, text
from fleetward_collector.fingerprints import fingerprints
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import Log, Span


class QwenDialect(Dialect):
    needs_deduplication = True

    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return record.service == "qwen-code"

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        values, name = record.attributes, record.name.removeprefix("qwen-code.")
        session = text(values.get("session.id"))
        if session is None:
            return
        event = base.event_maker(record, origin, "qwen", session)
        if isinstance(record, Span):
            if name == "interaction" and values.get("qwen-code.turn_status") == "ok":
                yield event(**turns.ended(), ok=True)
            return
        # A sub-agent's or a side call's prompt has another id than the session's and some # signs.
        is_own = str(values.get("prompt_id")).startswith(f"{session}##")
        match name:
            case "user_prompt":
                yield event(**CONVENTIONS.prompt(values.get("prompt")), phase=Phase.MODEL)
            case "api_response" | "api_error":
                yield event(
                    EventKind.MODEL_CALL,
                    text(values.get("response_id")),
                    name=text(values.get("model")),
                    started_at=base.start_of(record),
                    phase=Phase.UNKNOWN if is_own else None,
                    ok=name == "api_response",
                    status_code=base.http_status(values.get("status_code")),
                    input_tokens=count(values.get("input_token_count")),
                    cached_tokens=count(values.get("cached_content_token_count")),
                    output_tokens=count(values.get("output_token_count")),
                )
            case "tool_call" if is_own:
                yield _tool_call(record, event)


def _tool_call(log: Log, event: "partial[TelemetryEvent]") -> TelemetryEvent:
    values = log.attributes
    tool, arguments = text(values.get("function_name")), values.get("function_args")
    key, started_at = text(values.get("call_id")), base.start_of(log)
    call = partial(event, EventKind.TOOL_CALL, key, name=tool, started_at=started_at)
    if values.get("status") == "cancelled":
        return call(phase=Phase.UNKNOWN)
    ok, size = flag(values.get("success")), count(values.get("content_length"))
    prints = fingerprints(tool, arguments, unwrapped(values.get("error")), size, failed=ok is False)
    return call(phase=Phase.MODEL, ok=ok, output_size=size, **prints)
