"""What Codex's prompts and tool calls mean."""

from fleetward_collector.clients.conventions import Conventions, Timeout
from fleetward_core.records import Attributes

SPAWN_TOOL = "spawn_agent"


def _is_wait(tool: str | None, arguments: Attributes) -> bool:
    polls = tool == "write_stdin" and bool(arguments) and not arguments.get("chars")
    return polls or tool in ("wait", "sleep")


CONVENTIONS = Conventions(
    asks_permission=True,
    automatic_prompts=("<codex_internal_context", "<goal_context", "<hook_prompt"),
    timeouts={
        "shell": Timeout("timeout_ms", 10),
        "shell_command": Timeout("timeout_ms", 10),
        # At the end of this time the call returns, and its command goes on.
        "exec_command": Timeout("yield_time_ms", 10),
        "write_stdin": Timeout("yield_time_ms"),
        "wait": Timeout("yield_time_ms"),
        "sleep": Timeout("duration_ms"),
    },
    is_wait=_is_wait,
)
