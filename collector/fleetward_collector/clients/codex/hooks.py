"""Reads the payloads of Codex's hooks."""

from fleetward_collector.clients.hook_reader import HookReader


class CodexHookReader(HookReader):
    def recognises(self) -> bool:
        return "turn_id" in self.payload or self.transcript_name.startswith("rollout-")

    def tool_result(self) -> None:
        """The payload has no exit code, so a failed command would count as a success."""
