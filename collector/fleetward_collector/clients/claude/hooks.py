"""Reads the payloads of Claude Code's hooks, and words what they print to steer a run."""

from pathlib import PurePath

from fleetward_collector.clients.hook_reader import HookReader
from fleetward_collector.transcripts.reader import Row
from fleetward_core.actions import HookOperation

# PostToolUse can stop a run too, but a call that fails does not fire it.
_CAN_STOP = ("PostToolBatch",)
_TAKE_MESSAGE = ("PostToolBatch", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit")


class ClaudeHookReader(HookReader):
    def recognises(self) -> bool:
        """Other clients copy its fields, but keep their transcripts elsewhere."""
        file = PurePath(str(self.payload.get("transcript_path")))
        return file.parent.parent.name == "projects" and file.suffix == ".jsonl"

    def output(self, operation: HookOperation, text: str) -> Row | None:
        if operation == HookOperation.STOP and self.name in _CAN_STOP:
            return {"continue": False, "stopReason": text}
        if operation == HookOperation.MESSAGE and self.name in _TAKE_MESSAGE:
            return {"hookSpecificOutput": {"hookEventName": self.name, "additionalContext": text}}
        return None
