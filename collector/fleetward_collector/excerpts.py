"""Shortens prompts, answers, arguments and results to what a person reads in a conversation.

A dialect puts the whole content in an event's `input_text` and `output_text`, and the mapper then
shortens it or leaves it out. Text is redacted before it is cut, since half a secret may not
look like one.
"""

from typing import Any

from fleetward_core.content.hashes import canonical
from fleetward_core.events import EventKind, TelemetryEvent
from fleetward_core.redaction import may_hold_secret, redacted, redacted_value

_LONGEST_MESSAGE, _LONGEST_ARGUMENTS, _LONGEST_RESULT = 2000, 600, 800
_MOST_READ = 32_768
_OF_TOOLS = frozenset({EventKind.TOOL_STARTED, EventKind.TOOL_CALL, EventKind.TOOL_RESULT})


def shorten_content(event: TelemetryEvent) -> None:
    is_tool = event.kind in _OF_TOOLS
    event.input_text = excerpt(
        event.input_text, _LONGEST_ARGUMENTS if is_tool else _LONGEST_MESSAGE
    )
    event.output_text = excerpt(event.output_text, _LONGEST_RESULT if is_tool else _LONGEST_MESSAGE)


def excerpt(value: Any, limit: int) -> str | None:
    """Leaves out the middle, since an error or a conclusion is often at the end."""
    if value is None:
        return None
    text = value if isinstance(value, str) else _written(value)
    # The store redacts whatever is not cut.
    safe = (redacted(text[:_MOST_READ]) if len(text) > limit else text).strip()
    if len(text) > _MOST_READ:  # its end may be in the middle of a secret that was not read
        safe = f"{safe[:limit]}\n[cut from {len(text):,} characters]"
    elif len(safe) > limit + 50:
        half = limit // 2
        safe = f"{safe[:half]}\n[{len(safe) - 2 * half:,} characters left out]\n{safe[-half:]}"
    return (safe if safe.isascii() else safe.encode(errors="replace").decode()) or None


def _written(value: Any) -> str:
    """A line for each field, the shortest first, so that a path comes before a file's content."""
    as_json = canonical(value)
    # Only in JSON are all secrets found by their names.
    if not isinstance(value, dict) or len(as_json) > _MOST_READ or not as_json.startswith("{"):
        return as_json
    if may_hold_secret(as_json):
        value = redacted_value(value)
    lines = (f"{key}: {v if isinstance(v, str) else canonical(v)}" for key, v in value.items())
    return "\n".join(sorted(lines, key=len))
