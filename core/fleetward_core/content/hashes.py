"""The hashes by which calls and results are told to be the same, exactly or in their shape."""

import re
from typing import Any

import orjson

from fleetward_core.content import shapes
from fleetward_core.events import digest

# Commands whose purpose is to wait for something outside the agent.
_WAIT = re.compile(
    r"(?:^|[\"';&|(]|\\n|\bdo )\s*"
    r"(?:sleep \d|gh run (?:watch|view)\b|gh pr checks\b|kubectl (?:wait|rollout status)\b)"
)
# Tools whose purpose is to ask how a background job or a sub-agent is doing.
_POLLS = frozenset({"TaskOutput", "BashOutput", "AgentOutputTool", "wait_agent"})
# The same, of an orchestrator's MCP server. Each client puts its own prefix before these names.
_MCP_POLLS = (
    "get_pending_replies",
    "get_job_status",
    "get_instance_status",
    "get_live_instance_status",
    "get_instance_output",
    "get_multiple_instance_outputs",
    "get_tmux_pane_content",
)
# A shorter result, such as "OK", is common to many calls, so its shape includes its call's.
_DISTINCTIVE_LENGTH = 40


def of_request(tool: str | None, call: str | None) -> tuple[int, int] | tuple[None, None]:
    """The exact hash and the shape's. `call` is from `call_text`, and has no hash if missing."""
    if call is None:
        return None, None
    return digest(tool, call), digest(tool, shapes.call_shape(call))


def of_result(result: str, call: str | None, call_shape: int | None) -> tuple[int, int]:
    """The exact hash and the shape's."""
    owner = call_shape if len(result) < _DISTINCTIVE_LENGTH else None
    return digest(result), digest(owner, shapes.result_shape(result, call or ""))


def is_wait(tool: str | None, call: str | None) -> bool:
    """Whether the call is meant to be repeated until something outside the agent changes."""
    head = (call or "")[: shapes.END_CHARACTERS]
    may_wait = "sleep " in head or "gh run " in head or "gh pr " in head or "kubectl " in head
    waits = may_wait and _WAIT.search(head) is not None  # the pattern alone is much slower
    return waits or tool in _POLLS or (tool or "").endswith(_MCP_POLLS)


def call_text(arguments: Any) -> str | None:
    if arguments is None or arguments == "":
        return None
    return arguments if isinstance(arguments, str) else canonical(arguments)


def canonical(value: Any) -> str:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    except orjson.JSONEncodeError:  # nested deeper than orjson writes
        return "nested"
