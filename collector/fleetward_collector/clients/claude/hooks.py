"""Reads the payloads of Claude Code's hooks, which use the shared format unchanged."""

from fleetward_collector.clients.hook_reader import HookReader


class ClaudeHookReader(HookReader):
    is_default = True

    def recognises(self) -> bool:
        return False  # its payloads have no field that other clients' lack
