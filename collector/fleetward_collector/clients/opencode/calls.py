"""What OpenCode's tool calls mean, in its transcript and its telemetry alike."""

import re

from fleetward_collector.transcripts.reader import Row, part

_DECLINED = ("The user rejected permission", "The user dismissed", "Tool execution aborted")
_ABORTED = "User aborted the command\n</shell_metadata>"
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{9}")


def is_unique(call_id: object) -> bool:
    """Some providers number the calls of each answer from 0."""
    return _RANDOM.search(str(call_id)) is not None


def was_skipped(error: object, output: object) -> bool:
    return str(error).startswith(_DECLINED) or str(output).endswith(_ABORTED)


def has_succeeded(result: Row) -> bool:
    """A command that exits with 1 is `completed`, as is one that timed out, with no exit code."""
    return bool(part(result, "metadata").get("exit", 0) == 0)
