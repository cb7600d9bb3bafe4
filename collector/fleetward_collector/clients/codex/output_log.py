"""Reads what `codex exec --json` prints. It has no times, and tokens only for a whole turn."""

from collections.abc import Iterator

from fleetward_collector.dialects.base import status_in, text
from fleetward_collector.importing.times import NEXT_S
from fleetward_collector.steps import Step, StepKind
from fleetward_collector.transcripts.output_log import OutputLogReader
from fleetward_collector.transcripts.reader import Row, part, result_in
from fleetward_core.events import Phase


class CodexOutputLog(OutputLogReader):
    client = "codex"
    _answer: object = None

    @staticmethod
    def recognises(row: Row) -> bool:
        return row.get("type") == "thread.started" and "thread_id" in row

    def steps_of(self, row: Row) -> Iterator[Step]:
        item, usage = part(row, "item"), part(row, "usage")
        match row.get("type"):
            case "thread.started":
                self.conversation = text(row.get("thread_id"))
            case "turn.started":
                self._answer = None
                yield self.step(StepKind.PROMPT)
            case "item.completed" if item.get("type") == "agent_message":
                self._answer = item.get("text")
            case "item.completed" if call := _call(item):
                is_declined = item.get("status") == "declined"
                kind = StepKind.TOOL_SKIPPED if is_declined else StepKind.TOOL_CALL
                ok = None if is_declined else item.get("status") != "failed"
                yield self.step(kind, key=str(self.at), ok=ok, **call)
            case "turn.completed":
                yield self.step(
                    StepKind.MODEL_CALL,
                    ok=True,
                    phase=Phase.UNKNOWN,
                    input_tokens=usage.get("input_tokens"),
                    cached_tokens=usage.get("cached_input_tokens"),
                    output_tokens=usage.get("output_tokens"),
                )
                yield self.step(
                    StepKind.TURN_ENDED, self.at + NEXT_S, ok=True, message=self._answer
                )
            case "turn.failed":
                error = part(row, "error").get("message")
                status = status_in(error)
                yield self.step(StepKind.TURN_ENDED, ok=False, message=error, status_code=status)


def _call(item: Row) -> Row | None:
    match item.get("type"):
        case "command_execution":
            arguments, result = {"cmd": item.get("command")}, item.get("aggregated_output")
            return {"tool": "exec_command", "arguments": arguments, "result": result}
        case "mcp_tool_call":
            result = result_in(part(item, "result").get("content")) or item.get("error")
            return {"tool": item.get("tool"), "arguments": item.get("arguments"), "result": result}
        case "file_change":  # it names the files but not the change, so two edits would look alike
            return {"tool": "apply_patch"}
        case "web_search":
            return {"tool": "web_search", "arguments": {"query": item.get("query")}}
    return None
