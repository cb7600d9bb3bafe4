"""What Claude Code's prompts and tool calls mean."""

from fleetward_collector.clients.conventions import Conventions, Timeout

TASK_NOTICE = "<task-notification>"
# How the result of a call starts if it never ran, because another call of its batch failed.
CANCELLED = ("Sibling tool call errored", "Cancelled: parallel tool call")

CONVENTIONS = Conventions(
    asks_permission=True,
    automatic_prompts=(TASK_NOTICE, "Stop hook feedback", "<teammate-message", "<tick>"),
    notices=(TASK_NOTICE, "<tick>"),
    timeouts={
        "Bash": Timeout("timeout", 120),
        "PowerShell": Timeout("timeout", 120),
        "TaskOutput": Timeout("timeout"),
    },
    is_wait=lambda tool, _: tool == "Sleep",
)
