"""Reads the payloads of Gemini CLI's hooks, which have event names of their own."""

from typing import Any, ClassVar

from fleetward_collector.clients.gemini.transcript import unwrapped
from fleetward_collector.clients.hook_reader import HookReader
from fleetward_collector.transcripts.reader import Row, part
from fleetward_core.actions import HookOperation


class GeminiHookReader(HookReader):
    event_aliases: ClassVar[dict[str, str]] = {
        "BeforeAgent": "UserPromptSubmit",
        "BeforeTool": "PreToolUse",
        "AfterTool": "PostToolUse",
        "AfterAgent": "Stop",
    }
    operations: ClassVar[dict[HookOperation, tuple[str, ...]]] = {
        HookOperation.STOP: ("AfterTool",),
        HookOperation.MESSAGE: ("AfterTool", "AfterAgent"),
        HookOperation.DENY: ("BeforeTool",),
    }

    def recognises(self) -> bool:
        return self.name.startswith(("Before", "After")) or self.transcript_name.startswith(
            "session-"
        )

    def tool_result(self) -> tuple[Any, bool]:
        response = part(self.payload, "tool_response")
        result, ok = unwrapped(self.payload.get("tool_name"), response.get("llmContent"))
        return result, ok and not response.get("error")

    def denial(self, reason: str) -> Row:
        return {"decision": "deny", "reason": reason}

    def final_message(self) -> Any:
        return self.payload.get("prompt_response")
