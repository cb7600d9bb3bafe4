"""Separates the output of a Codex tool from the header or JSON that Codex wraps it in."""

import re
from typing import Any, NamedTuple

from fleetward_collector.dialects.base import text
from fleetward_core.content.json_values import json_object

# The lines that Codex puts before a command's output.
_WRAPPING = re.compile(
    r"(?:(?:Chunk ID|Wall time|Process|Original|Total output|Exit code).*\n)+Output:\n?"
)
_EXIT_CODE = re.compile(r"(?:Process exited with code|Exit code:) (-?\d+)")
_STILL_RUNNING = "Process running with session ID"
_DECLINED = re.compile(r"(?:aborted|rejected) by user(?: after [\d.]+s)?$")
_REFUSALS = (
    "apply_patch verification failed",
    "failed to parse",
    "unsupported call",
    "unsupported custom tool call",
    "execution error",
    "exec_command failed",
    "write_stdin failed",
    "Script failed",
)


class CommandResult(NamedTuple):
    """A shell command's output and outcome, without Codex's wrapping."""

    output: Any
    ok: bool | None = None
    still_running: bool = False
    declined: bool = False  # a person refused or interrupted the call


def unwrapped(output: Any) -> CommandResult:
    if isinstance(output, str) and (wrapping := _WRAPPING.match(output)):
        exit_code = _EXIT_CODE.search(wrapping[0])
        ok = exit_code is None or exit_code[1] == "0"
        return CommandResult(output[wrapping.end() :], ok, _STILL_RUNNING in wrapping[0])
    wrapper = json_object(output)
    if "exit_code" in (metadata := json_object(wrapper.get("metadata"))):
        return CommandResult(wrapper.get("output"), text(metadata["exit_code"]) == "0")
    if _DECLINED.search(str(output)[-100:]):
        return CommandResult(output, declined=True)
    return CommandResult(output, False if str(output).startswith(_REFUSALS) else None)
