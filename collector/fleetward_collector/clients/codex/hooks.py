"""Reads the payloads of Codex's hooks."""

from dataclasses import replace
from typing import ClassVar

from fleetward_collector.clients.codex.scripts import is_inner
from fleetward_collector.clients.hook_reader import HookReader
from fleetward_collector.steps import Step, StepKind
from fleetward_core.actions import HookOperation


class CodexHookReader(HookReader):
    # None of its hooks can end a turn.
    operations: ClassVar[dict[HookOperation, tuple[str, ...]]] = {
        HookOperation.MESSAGE: ("PostToolUse", "Stop"),
        HookOperation.DENY: ("PreToolUse",),
    }

    def recognises(self) -> bool:
        return "turn_id" in self.payload or self.transcript_name.startswith("rollout-")

    def step(self, client: str, conversation: str, at: float, has_transcript: bool) -> Step:
        """No source reports the end of a call that a script makes, so its start is left out."""
        step = super().step(client, conversation, at, has_transcript)
        return replace(step, kind=StepKind.NOTE) if has_transcript and is_inner(step.key) else step

    def tool_result(self) -> None:
        """The payload has no exit code, so a failed command would count as a success."""
