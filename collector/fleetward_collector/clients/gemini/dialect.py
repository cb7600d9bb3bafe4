"""Maps Gemini CLI's telemetry to events. Only logs are read: spans and metrics repeat them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from fleetward_collector.bounded import BoundedMap, CallKeys
from fleetward_collector.clients.gemini.conventions import CONVENTIONS
from fleetward_collector.dialects import base, turns
from fleetward_collector.dialects.base import Dialect, count, flag, text
from fleetward_collector.fingerprints import fingerprints
from fleetward_core.content.json_values import json_object
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import Log, Span

_NOT_RETRIED = (400, 401, 403)


class GeminiDialect(Dialect):
    needs_deduplication = True

    def __init__(self) -> None:
        self._keys = CallKeys()
        self._last_answers: BoundedMap[str] = BoundedMap()  # keys, by session or sub-agent

    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return "gemini-cli" in (record.service, record.scope) or record.name.startswith(
            "gemini_cli."
        )

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        values = record.attributes
        session = text(values.get("session.id") or record.resource.get("session.id"))
        if session is None or isinstance(record, Span):
            return
        # A prompt's id is that of its session or sub-agent, some # signs and a number.
        owner, sign, _ = (text(values.get("prompt_id")) or "").partition("#")
        speaker = owner if owner and sign else session
        subagent = None if speaker == session else speaker
        event = base.event_maker(record, origin, "gemini", session, subagent=subagent)
        match record.name.removeprefix("gemini_cli."):
            case "user_prompt":
                said = values.get("prompt")
                prompt = CONVENTIONS.prompt(said)
                yield event(**prompt, phase=Phase.MODEL)
            case "api_response" | "api_error":
                yield (call := self._model_call(record, speaker, event))
                if call.phase and call.status_code in _NOT_RETRIED:
                    error = values.get("error.message") or values.get("error")
                    yield event(**turns.failed(error, call.status_code))
            case "tool_call" if values.get("decision") == "reject":
                tool = text(values.get("function_name"))
                yield event(EventKind.TOOL_CALL, name=tool, phase=Phase.UNKNOWN)
            case "tool_call":
                yield self._tool_call(record, speaker, event)
            case "agent.start" if agent := text(values.get("agent_id")):
                job = text(values.get("agent_name"))
                yield event(EventKind.RUN_STARTED, subagent=agent, phase=Phase.MODEL, detail=job)
            case "agent.finish" if agent := text(values.get("agent_id")):
                reason = values.get("terminate_reason")
                ending = turns.ended() if reason in ("GOAL", "ABORTED") else turns.failed(reason)
                yield event(subagent=agent, **ending)
            case "chat_compression":
                before, after = (
                    count(values.get(f"tokens_{when}")) for when in ("before", "after")
                )
                yield event(EventKind.COMPACTION, ok=not (before and after and after > before))
            case "loop_detected":
                yield event(EventKind.LOOP_REPORTED, detail=text(values.get("loop_type")))

    def _model_call(
        self, log: Log, speaker: str, event: "partial[TelemetryEvent]"
    ) -> TelemetryEvent:
        values, key, ok = log.attributes, None, log.name.endswith("api_response")
        side_call = str(values.get("role")).startswith("utility")
        read = count(values.get("input_token_count"))
        written = count(values.get("output_token_count"), values.get("thoughts_token_count"))
        if ok and not side_call:
            key = self._keys.key(log.id, speaker, read, written)
            self._last_answers.put(speaker, key)
        return event(
            EventKind.MODEL_CALL,
            key,
            name=text(values.get("model")),
            started_at=base.start_of(log),
            phase=None if side_call else _phase_after(log),
            ok=ok,
            status_code=base.http_status(values.get("status_code")),
            input_tokens=read,
            cached_tokens=count(values.get("cached_content_token_count")),
            output_tokens=written,
        )

    def _tool_call(
        self, log: Log, speaker: str, event: "partial[TelemetryEvent]"
    ) -> TelemetryEvent:
        values, answer = log.attributes, self._last_answers.get(speaker)
        tool, arguments = text(values.get("function_name")), values.get("function_args")
        size, ok = count(values.get("content_length")), _succeeded(log)
        prints = fingerprints(tool, arguments, values.get("error"), size, failed=ok is False)
        prints["deliberate_wait"] |= CONVENTIONS.waits(tool, arguments)
        return event(
            EventKind.TOOL_CALL,
            answer and self._keys.key(log.id, answer, call_likeness(tool, arguments)),
            name=tool,
            started_at=base.start_of(log),
            phase=Phase.MODEL,
            ok=ok,
            output_size=size,
            **prints,
        )


def call_likeness(tool: str | None, arguments: Any) -> object:
    """Part of a tool call's key. Gemini logs no call id, so the tool and arguments stand in."""
    return fingerprints(tool, arguments)["call_exact"]


def _phase_after(log: Log) -> Phase:
    error = str(log.attributes.get("error", ""))
    if "AbortError" in error:  # Escape was pressed
        return Phase.PROMPT
    # A request that timed out is sent again. After any other, nothing says what follows.
    return Phase.MODEL if "fetch failed" in error else Phase.UNKNOWN


def _succeeded(log: Log) -> bool | None:
    # A command that exits with 1 is reported as a success.
    metadata = json_object(log.attributes.get("metadata"))
    if metadata.get("isError") or metadata.get("exitCode"):
        return False
    return flag(log.attributes.get("success"))
