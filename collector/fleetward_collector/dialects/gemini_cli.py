"""Gemini CLI. Only its logs are read: its spans and metrics repeat them."""

from collections.abc import Iterator

from fleetward_collector.dialects import base
from fleetward_collector.dialects.base import Dialect, count, flag, text
from fleetward_collector.fingerprints import fingerprints
from fleetward_core.events import Event, EventKind, Origin, Phase
from fleetward_core.records import Log, Span


class GeminiCli(Dialect):
    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return "gemini-cli" in (record.service, record.scope) or record.name.startswith(
            "gemini_cli."
        )

    def events(self, record: Span | Log, origin: Origin) -> Iterator[Event]:
        values = record.attributes
        session = text(values.get("session.id") or record.resource.get("session.id"))
        if session is None or isinstance(record, Span):
            return
        event = base.event_maker(record, origin, "gemini", session)
        match record.name.removeprefix("gemini_cli."):
            case "user_prompt":
                yield event(base.prompt_kind(values.get("prompt")), phase=Phase.MODEL)
            case "api_response" | "api_error":
                side_call = str(values.get("role")).startswith("utility")
                yield event(
                    EventKind.MODEL_CALL,
                    name=text(values.get("model")),
                    started_at=base.start_of(record),
                    phase=None if side_call else _phase_after(record),
                    ok=record.name.endswith("api_response"),
                    status_code=base.http_status(values.get("status_code")),
                    input_tokens=count(values.get("input_token_count")),
                    output_tokens=count(
                        values.get("output_token_count"), values.get("thoughts_token_count")
                    ),
                )
            case "tool_call" if values.get("decision") != "reject":
                tool = text(values.get("function_name"))
                size = count(values.get("content_length"))
                yield event(
                    EventKind.TOOL_CALL,
                    name=tool,
                    started_at=base.start_of(record),
                    phase=Phase.MODEL,
                    ok=_succeeded(record),
                    **fingerprints(tool, values.get("function_args"), values.get("error"), size),
                )


def _phase_after(log: Log) -> Phase:
    error = str(log.attributes.get("error", ""))
    if "AbortError" in error:  # Escape was pressed
        return Phase.PROMPT
    # A request that timed out is sent again. After any other, nothing says what follows.
    return Phase.MODEL if "fetch failed" in error else Phase.UNKNOWN


def _succeeded(log: Log) -> bool | None:
    # A command that exits with 1 is reported as a success.
    metadata = base.json_object(log.attributes.get("metadata"))
    if metadata.get("isError") or metadata.get("exitCode"):
        return False
    return flag(log.attributes.get("success"))
