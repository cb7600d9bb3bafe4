"""Reads Codex's code mode, in which the model calls its tools from a JavaScript script.

A script counts as one call, since only its id is in both the rollout and the telemetry. It has
failed if any of its commands has, although Codex still reports "Script completed".
"""

import re
from dataclasses import dataclass, field
from typing import Any

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.clients.codex.results import CommandResult, unwrapped
from fleetward_core.content.json_values import json_object, json_value

_RUN, _WAIT = "exec", "wait"
_INNER_ID = "exec-"
_TOOL = re.compile(r"\btools\.(\w+)\(")
_STRING_FIELD = re.compile(r"""\b(cmd|chars)["']?\s*:\s*(["'`])((?:(?!\2)[^\\]|\\.)*+)\2""", re.S)
_YIELD = re.compile(r"""\byield_time_ms["']?\s*:\s*(\d{1,9})""")
_HEADER = re.compile(
    r"Script (?:(?P<failed>failed)|running with cell ID (?P<cell>\S+)|completed|terminated)\n"
    r"(?:Wall time.*\n)?(?:Output:\n*)?"
)


def is_inner(call_id: object) -> bool:
    """Whether a script made this call, and not the model."""
    return str(call_id).startswith(_INNER_ID)


def call_of(tool: Any, arguments: Any) -> tuple[Any, Any]:
    """A call's tool and arguments. A script that calls one tool is named after that tool."""
    if tool != _RUN or not isinstance(arguments, str):
        return tool, arguments
    fields: dict[str, Any] = {}
    for name, _, literal in _STRING_FIELD.findall(arguments):
        value = json_value(f'"{literal}"') or literal
        fields[name] = f"{fields[name]}; {value}" if name in fields else value
    if waits := _YIELD.findall(arguments):
        fields["yield_time_ms"] = max(map(int, waits))
    tools = _TOOL.findall(arguments)
    if tools == ["apply_patch"]:
        return tools[0], arguments
    return tools[0] if len(tools) == 1 else _RUN, {**fields, "script": arguments}


@dataclass
class Scripts:
    """One thread's unfinished scripts."""

    _has_failed_command: bool = False
    _cells: BoundedMap[tuple[Any, Any]] = field(default_factory=lambda: BoundedMap(100))

    def command_ended(self, ok: bool | None) -> None:
        """A script need not print its commands' exit codes."""
        self._has_failed_command |= ok is False

    def result(self, tool: Any, arguments: Any, output: Any) -> tuple[Any, Any, CommandResult]:
        """Any call's tool, arguments and outcome. The wait that ends a script stands for it."""
        header = _HEADER.match(output) if isinstance(output, str) else None
        if header is None:
            self._has_failed_command = False
            return tool, arguments, unwrapped(output)
        printed = output[header.end() :]
        if header["cell"]:
            if tool != _WAIT:
                self._cells.put(header["cell"], (tool, arguments))
            return tool, arguments, CommandResult(printed, True, still_running=True)
        if tool == _WAIT and (
            script := self._cells.get(str(json_object(arguments).get("cell_id")))
        ):
            tool, arguments = script
        outcome, has_failed, self._has_failed_command = (
            _printed(printed),
            self._has_failed_command,
            False,
        )
        if header["failed"]:
            outcome = outcome._replace(ok=False, declined=unwrapped(printed).declined)
        elif outcome.ok is None:
            outcome = outcome._replace(ok=not has_failed)
        return tool, arguments, outcome


def _printed(printed: str) -> CommandResult:
    """Replaces each command's result with its output, as its other fields differ every time."""
    lines, codes, still_running = [], [], False
    for line in printed.split("\n"):
        value = json_value(line) if line.startswith(("{", "[{")) else None
        results: list[Any] = value if isinstance(value, list) else [value]
        if not all(isinstance(one, dict) and {"output", "chunk_id"} <= set(one) for one in results):
            lines.append(line)
            continue
        lines += [str(one["output"]) for one in results]
        codes += [one["exit_code"] for one in results if one.get("exit_code") is not None]
        still_running |= any(one.get("session_id") is not None for one in results)
    return CommandResult("\n".join(lines), not any(codes) if codes else None, still_running)
