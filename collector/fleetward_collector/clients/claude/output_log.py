"""Reads what `claude -p --output-format stream-json` prints: its transcript's messages, renamed."""

from collections.abc import Iterator
from pathlib import Path

from fleetward_collector.clients.claude.messages import tool_results
from fleetward_collector.clients.claude.transcript import ClaudeTranscript
from fleetward_collector.steps import Step
from fleetward_collector.transcripts.output_log import OutputLogReader
from fleetward_collector.transcripts.reader import Row, part


class ClaudeOutputLog(OutputLogReader):
    client = "claude"

    def __init__(self, file: Path, conversation: str | None = None) -> None:
        super().__init__(file, conversation)
        self._transcript = ClaudeTranscript(file)

    @staticmethod
    def recognises(row: Row) -> bool:
        """Other clients copy this format, but not all of these keys."""
        return row.get("subtype") == "init" and {"apiKeySource", "mcp_servers"} <= row.keys()

    def steps_of(self, row: Row) -> Iterator[Step]:
        if self.recognises(row) and row.get("session_id") != self.conversation:
            yield from self.end()
            self._transcript = ClaudeTranscript(self.file)
        self.conversation = row.get("session_id") or self.conversation
        if row.get("type") == "result":
            yield from self.end()
        elif row.get("type") in ("system", "user", "assistant"):
            yield from self._transcript.read(self._as_transcript(row))

    def end(self) -> Iterator[Step]:
        return self._transcript.flush(final=True)

    def _as_transcript(self, row: Row) -> Row:
        """A sub-agent is known here only by the id of the call that started it."""
        result = row.get("tool_use_result")
        if "agentId" in part(result) and (blocks := tool_results(row)):
            result = part(result) | {"agentId": blocks[0].get("tool_use_id")}
        renamed = row | {
            "sessionId": self.conversation,
            "timestamp": self.at,
            "requestId": row.get("request_id"),
            "toolUseResult": result,
            "isApiErrorMessage": bool(row.get("error")),
            "apiErrorStatus": row.get("api_error_status"),
            "apiErrorParams": row.get("api_error_params"),
        }
        if (call := row.get("parent_tool_use_id")) is None:
            return renamed
        progress = {"type": "agent_progress", "agentId": call, "message": renamed}
        return renamed | {"type": "progress", "parentToolUseID": call, "data": progress}
