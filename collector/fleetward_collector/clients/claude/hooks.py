"""Reads the payloads of Claude Code's hooks."""

from pathlib import PurePath
from typing import ClassVar

from fleetward_collector.clients.hook_reader import HookReader
from fleetward_core.actions import HookOperation


class ClaudeHookReader(HookReader):
    operations: ClassVar[dict[HookOperation, tuple[str, ...]]] = {
        # PostToolUse can stop a run too, but a call that fails does not fire it.
        HookOperation.STOP: ("PostToolBatch",),
        HookOperation.MESSAGE: (
            *("PostToolBatch", "PostToolUse", "PostToolUseFailure"),
            *("UserPromptSubmit", "Stop"),
        ),
        HookOperation.DENY: ("PreToolUse",),
    }

    def recognises(self) -> bool:
        """Other clients copy its fields, but keep their transcripts elsewhere."""
        file = PurePath(str(self.payload.get("transcript_path")))
        return file.parent.parent.name == "projects" and file.suffix == ".jsonl"
