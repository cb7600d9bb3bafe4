"""What Gemini CLI's prompts and tool calls mean. Its shell tool has no limit on the total time."""

from fleetward_collector.clients.conventions import Conventions

CONVENTIONS = Conventions(
    asks_permission=True,
    automatic_prompts=("System: ",),
    is_wait=lambda tool, _: tool in ("read_background_output", "list_background_processes"),
)
