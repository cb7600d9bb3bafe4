"""Reads Copilot CLI's transcript, whose rows are `{type, data, timestamp}`."""

from collections.abc import Iterator

from fleetward_collector.clients.copilot.conventions import unwrapped
from fleetward_collector.dialects.base import text
from fleetward_collector.steps import Step, StepKind, project_of
from fleetward_collector.transcripts.calls import CallPairingReader
from fleetward_collector.transcripts.reader import (
    JUST_BEFORE_S,
    Row,
    part,
    time_of,
)
from fleetward_core.events import Phase


class CopilotTranscript(CallPairingReader):
    client = "copilot"
    _usage: Row | None = None  # it is written just before its answer

    @staticmethod
    def recognises(row: Row) -> bool:
        return row.get("type") == "session.start" and "copilotVersion" in part(row, "data")

    def read(self, row: Row) -> Iterator[Step]:
        self.at, data, key = (
            time_of(row.get("timestamp")) or self.at,
            part(row, "data"),
            row.get("id"),
        )
        self.subagent = text(row.get("agentId") or data.get("parentToolCallId"))
        match row.get("type"):
            case "session.start":
                self.conversation, self.began_at = text(data.get("sessionId")), self.at
                self.project = project_of(part(data, "context").get("cwd"))
            case "user.message":
                kind = StepKind.CONTINUED if self.subagent else StepKind.PROMPT
                yield self.step(kind, key=key, message=data.get("content"))
            case "session.usage_record":
                self._usage = part(data, "usage")
            case "assistant.message":
                yield from self._answer(data.get("apiCallId") or key, data)
            case "tool.execution_start":
                yield self.call_started(*map(data.get, ("toolCallId", "toolName", "arguments")))
            case "tool.execution_complete":
                yield self._result(data)
            case "session.compaction_complete":
                yield self.step(StepKind.COMPACTION, key=key, ok=data.get("success") is not False)
            case "abort":
                yield self.step(StepKind.TURN_ENDED, key=key)
            case "session.error":
                error, status = data.get("message"), data.get("statusCode")
                yield self.step(StepKind.TURN_ENDED, ok=False, message=error, status_code=status)

    def _answer(self, key: object, message: Row) -> Iterator[Step]:
        usage, self._usage, has_calls = self._usage or {}, None, bool(message.get("toolRequests"))
        yield self.step(
            StepKind.MODEL_CALL,
            max(self.at - JUST_BEFORE_S, 0),
            key=key,
            ok=True,
            phase=Phase.TOOL if has_calls else Phase.UNKNOWN,
            model=message.get("model"),
            input_tokens=usage.get("inputTokens"),
            cached_tokens=usage.get("cacheReadTokens"),
            cache_write_tokens=usage.get("cacheWriteTokens"),
            output_tokens=usage.get("outputTokens") or message.get("outputTokens"),
        )
        if not has_calls and message.get("phase") != "commentary":
            yield self.step(StepKind.TURN_ENDED, ok=True, message=message.get("content"))

    def _result(self, data: Row) -> Step:
        """A command that exits with 1 is reported as a success."""
        error = part(data, "error")
        output, failed, is_running = unwrapped(
            part(data, "result").get("content") or error.get("message")
        )
        failed |= bool(part(data, "shellExecution").get("exitCode")) or data.get("success") is False
        ok = None if error.get("code") in ("rejected", "denied") else not failed
        return self.call_ended(data.get("toolCallId"), output, ok, is_running)
