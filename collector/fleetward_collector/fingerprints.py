"""Hashes tool calls and their results, so that repetition shows without keeping the text.

Each hash has two forms. The exact form ignores only JSON layout. The shape also masks values that
differ between otherwise identical runs: times, temporary names and counters.
"""

import re
from contextlib import suppress
from typing import Any, TypedDict

import orjson

from fleetward_core.events import digest

_VOLATILE = re.compile(
    r"""
    \b(?=\d|[a-f][0-9a-f]{7}-|tmp|[pP][iIG])(?:             # a quick test, for speed alone
      \d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,+Z-]*           # a date and time
    | \d\d?:\d\d:\d\d(?:[.,]\d+)?                       # a time of day
    | \d+(?:\.\d+)?\ ?(?:ms|s|secs?|seconds)\b          # a duration
    | [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b     # a UUID
    | 0x[0-9a-f]{6,}\b                                  # an address
    | (?<=/)tmp[\w.-]{6,}                               # a name from mktemp
    | (?:pid|PID|PGID)[ =:]+\d+
    )""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"\d+")
# Commands whose purpose is to wait for something outside the agent.
_WAIT = re.compile(
    r"(?:^|[\"';&|(]|\\n|\bdo )\s*"
    r"(?:sleep \d|gh run (?:watch|view)\b|gh pr checks\b|kubectl (?:wait|rollout status)\b)"
)
# Tools whose purpose is to ask how a background job or a sub-agent is doing.
_POLLS = frozenset({"TaskOutput", "BashOutput", "AgentOutputTool", "wait_agent"})
# Masking is the slow part of ingest, so only the two ends of a long text are masked.
_SHAPE_CHARACTERS = 2000
# A shorter result, such as "OK", is common to many calls, so its shape includes its call's.
_DISTINCTIVE_LENGTH = 40


class Fingerprints(TypedDict):
    call_exact: int | None
    call_shape: int | None
    result_exact: int | None
    result_shape: int | None
    deliberate_wait: bool


def fingerprints(
    tool: str | None, arguments: Any, result: Any = None, result_size: int | None = None
) -> Fingerprints:
    """Content that a client does not send has no fingerprint. A size can stand in for a result."""
    prints = Fingerprints(
        call_exact=None,
        call_shape=None,
        result_exact=None,
        result_shape=None,
        deliberate_wait=tool in _POLLS,
    )
    call = _call_text(arguments)
    if call is not None:
        prints["call_exact"] = digest(tool, call)
        prints["call_shape"] = digest(tool, _NUMBER.sub("#", _masked(call)))
        prints["deliberate_wait"] |= _WAIT.search(call[:_SHAPE_CHARACTERS]) is not None
    if result is not None:
        text = result if isinstance(result, str) else _canonical(result)
        shape = _without_counters(_masked(text), call or "")
        owner = prints["call_shape"] if len(text) < _DISTINCTIVE_LENGTH else None
        prints["result_exact"] = digest(text)
        prints["result_shape"] = digest(owner, shape)
    elif result_size is not None and call is not None:
        prints["result_exact"] = prints["result_shape"] = digest(prints["call_shape"], result_size)
    return prints


def _call_text(arguments: Any) -> str | None:
    if isinstance(arguments, str):
        with suppress(orjson.JSONDecodeError):
            arguments = orjson.loads(arguments)
    if isinstance(arguments, dict) and "command" in arguments:
        # A model words its description of the same shell command anew each time.
        arguments = {key: value for key, value in arguments.items() if key != "description"}
    if arguments is None or arguments == "":
        return None
    return arguments if isinstance(arguments, str) else _canonical(arguments)


def _canonical(value: Any) -> str:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    except orjson.JSONEncodeError:  # nested deeper than orjson writes
        return "nested"


def _masked(text: str) -> str:
    if len(text) > 2 * _SHAPE_CHARACTERS:
        middle = text[_SHAPE_CHARACTERS:-_SHAPE_CHARACTERS]
        text = f"{text[:_SHAPE_CHARACTERS]} {digest(middle):x} {text[-_SHAPE_CHARACTERS:]}"
    return _VOLATILE.sub("~", text)


def _without_counters(result: str, call: str) -> str:
    """Masks the numbers that a result repeats from its call. Other numbers are new information."""
    counters = set(_NUMBER.findall(call[:_SHAPE_CHARACTERS]))
    if not counters:
        return result
    return _NUMBER.sub(lambda number: "#" if number[0] in counters else number[0], result)
