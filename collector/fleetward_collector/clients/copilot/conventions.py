"""What Copilot CLI's tool calls and results mean."""

import re
from typing import Any

from fleetward_collector.clients.conventions import Conventions

# The note that ends a command's output. Its shell's id differs every time.
_SHELL_NOTE = re.compile(r"<[^<>\n]*(?:exit code (-?\d+)|(still running))[^<>\n]*>\s*\Z")

CONVENTIONS = Conventions(
    automatic_prompts=("<system_notification",),
    asks_permission=True,
    is_wait=lambda tool, arguments: tool in ("read_bash", "read_agent"),
)


def unwrapped(result: Any) -> tuple[Any, bool, bool]:
    """A result's output, whether its command failed, and whether that is still running."""
    note = (
        _SHELL_NOTE.search(result, max(len(result) - 500, 0)) if isinstance(result, str) else None
    )
    if note is None:
        return result, False, False
    return result[: note.start()], note[1] not in (None, "0"), bool(note[2])
