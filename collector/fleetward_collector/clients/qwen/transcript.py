"""Reads Qwen Code's transcript: Claude Code's envelope around Gemini's message parts."""

from collections.abc import Iterator

from fleetward_collector.clients.qwen.conventions import unwrapped
from fleetward_collector.dialects.base import text
from fleetward_collector.steps import Step, StepKind, project_of
from fleetward_collector.transcripts.calls import CallPairingReader
from fleetward_collector.transcripts.reader import (
    JUST_BEFORE_S,
    Row,
    objects,
    part,
    time_of,
    words,
)
from fleetward_core.events import Phase


class QwenTranscript(CallPairingReader):
    client = "qwen"
    _response: object = None  # the id by which its telemetry knows the next answer

    @staticmethod
    def recognises(row: Row) -> bool:
        return "sessionId" in row and ("parts" in part(row, "message") or "systemPayload" in row)

    def read(self, row: Row) -> Iterator[Step]:
        self.conversation = text(row.get("sessionId")) or self.conversation
        self.at = time_of(row.get("timestamp")) or self.at
        self.project = self.project or project_of(row.get("cwd"))
        if "forkedFrom" in row:
            return
        parts, event = (
            objects(part(row, "message").get("parts")),
            part(row, "systemPayload", "uiEvent"),
        )
        match row.get("type"):
            case "user":
                is_typed = row.get("provenance", "real_user") == "real_user"
                kind = StepKind.PROMPT if is_typed else StepKind.CONTINUED
                yield self.step(kind, key=row.get("uuid"), message=words(parts))
            case "assistant":
                yield from self._answer(row, parts)
            case "tool_result":
                status = part(row, "toolCallResult").get("status")
                results = (part(one, "functionResponse") for one in parts)
                yield from (self._result(result, status) for result in results if result)
            case "system" if row.get("subtype") == "chat_compression":
                yield self.step(StepKind.COMPACTION, key=row.get("uuid"), ok=True)
            case "system" if event.get("event.name") == "qwen-code.api_response":
                if str(event.get("prompt_id")).startswith(f"{self.conversation}##"):
                    self._response = event.get("response_id")
            case "system" if event.get("event.name") == "qwen-code.api_error":
                # The file does not say whether the client gave up. The screen does.
                status = event.get("status_code")
                yield self.step(StepKind.MODEL_CALL, ok=False, status_code=status)

    def _answer(self, row: Row, parts: list[Row]) -> Iterator[Step]:
        usage = part(row, "usageMetadata")
        calls = [call for one in parts if (call := part(one, "functionCall"))]
        key, self._response = self._response or row.get("uuid"), None
        yield self.step(
            StepKind.MODEL_CALL,
            max(self.at - JUST_BEFORE_S, 0),
            key=key,
            ok=True,
            phase=Phase.TOOL if calls else Phase.UNKNOWN,
            model=row.get("model"),
            input_tokens=usage.get("promptTokenCount"),
            cached_tokens=usage.get("cachedContentTokenCount"),
            output_tokens=usage.get("candidatesTokenCount"),
            context_window=row.get("contextWindowSize"),
        )
        for call in calls:
            yield self.call_started(call.get("id"), call.get("name"), call.get("args"))
        if not calls:  # an answer with no usage was interrupted
            said = words([one for one in parts if not one.get("thought")])
            yield self.step(StepKind.TURN_ENDED, ok=True if usage else None, message=said)

    def _result(self, result: Row, status: object) -> Step:
        response = part(result, "response")
        output = unwrapped(response.get("error") or response.get("output"))
        ok = None if status == "cancelled" else status != "error" and "error" not in response
        return self.call_ended(result.get("id"), output, ok)
