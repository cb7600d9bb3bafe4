"""Gives the fields of a tool call's event, so that repetition shows without keeping the text.

Each hash has two forms. The exact form ignores only JSON layout. The shape also masks values that
differ between otherwise identical runs. Sketches show how alike unequal calls and results are.
"""

import re
from typing import Any, TypedDict

import orjson

from fleetward_collector.content import shapes, sketches
from fleetward_collector.content.arguments import Request, parsed, request_of
from fleetward_collector.content.failures import failure_in, reports_absence
from fleetward_collector.content.shapes import END_CHARACTERS
from fleetward_core.events import Purpose, digest
from fleetward_core.redaction import redacted
from fleetward_core.text import inert

# Commands whose purpose is to wait for something outside the agent.
_WAIT = re.compile(
    r"(?:^|[\"';&|(]|\\n|\bdo )\s*"
    r"(?:sleep \d|gh run (?:watch|view)\b|gh pr checks\b|kubectl (?:wait|rollout status)\b)"
)
_WAIT_WORDS = ("sleep ", "gh ", "kubectl ")  # a quick test, for speed alone
# Tools whose purpose is to ask how a background job or a sub-agent is doing.
_POLLS = frozenset({"TaskOutput", "BashOutput", "AgentOutputTool", "wait_agent"})
# A shorter result, such as "OK", is common to many calls, so its shape includes its call's.
_DISTINCTIVE_LENGTH = 40
_SHOWN_CHARACTERS = 160


class RequestFields(TypedDict, total=False):
    deliberate_wait: bool
    purpose: Purpose
    command_line: str | None
    program: str | None
    file: str | None


class Fingerprints(RequestFields, total=False):
    call_exact: int | None
    call_shape: int | None
    call_sketch: str | None
    result_exact: int | None
    result_shape: int | None
    result_sketch: str | None
    failure: int | None
    error_line: str | None
    found_nothing: bool | None


def request_fields(tool: str | None, arguments: Any) -> RequestFields:
    """The fields of a call that has only started."""
    arguments = parsed(arguments)
    return _request_fields(tool, _call_text(arguments), request_of(tool, arguments))


def fingerprints(
    tool: str | None,
    arguments: Any,
    result: Any = None,
    result_size: int | None = None,
    *,
    failed: bool = False,
) -> Fingerprints:
    """Content that a client does not send has no fingerprint. A size can stand in for a result.

    `failed` says that the source itself reports a failure.
    """
    arguments = parsed(arguments)
    call, request = _call_text(arguments), request_of(tool, arguments)
    prints = Fingerprints(call_exact=None, call_shape=None, result_exact=None, result_shape=None)
    prints.update(_request_fields(tool, call, request))  # type: ignore[typeddict-item]
    if call is not None:
        prints["call_exact"] = digest(tool, call)
        prints["call_shape"] = digest(tool, shapes.call_shape(call))
        prints["call_sketch"] = sketches.call_sketch(request.command or sketches.text_in(arguments))
    if result is not None:
        text = result if isinstance(result, str) else _canonical(result)
        owner = prints["call_shape"] if len(text) < _DISTINCTIVE_LENGTH else None
        prints["result_exact"] = digest(text)
        prints["result_shape"] = digest(owner, shapes.result_shape(text, call or ""))
        prints.update(_result_fields(sketches.text_in(result), request, failed))
    elif result_size is not None and call is not None:
        prints["result_exact"] = prints["result_shape"] = digest(prints["call_shape"], result_size)
    return prints


def _request_fields(tool: str | None, call: str | None, request: Request) -> RequestFields:
    head = (call or "")[:END_CHARACTERS]
    waits = any(word in head for word in _WAIT_WORDS) and _WAIT.search(head) is not None
    return RequestFields(
        deliberate_wait=waits or tool in _POLLS,
        purpose=request.purpose,
        command_line=_shown(request.command),
        program=request.program,
        file=request.file,
    )


def _result_fields(text: str, request: Request, failed: bool) -> Fingerprints:
    if len(text) > 2 * END_CHARACTERS:
        text = f"{text[:END_CHARACTERS]}\n{text[-END_CHARACTERS:]}"
    failure = failure_in(text, request.purpose, failed)
    return Fingerprints(
        result_sketch=sketches.result_sketch(text),
        failure=failure.signature if failure else None,
        error_line=_shown(failure.line) if failure else None,
        found_nothing=reports_absence(text, request.purpose, failure),
    )


def _shown(text: str | None) -> str | None:
    """One short line. It is redacted before the cut, since half a secret may not look like one."""
    if not text:
        return None
    line = redacted(text[: 4 * _SHOWN_CHARACTERS])
    if not line.isprintable():
        line = " ".join(inert(line).encode(errors="replace").decode().split())
    return line if len(line) <= _SHOWN_CHARACTERS else f"{line[: _SHOWN_CHARACTERS - 1]}…"


def _call_text(arguments: Any) -> str | None:
    if arguments is None or arguments == "":
        return None
    return arguments if isinstance(arguments, str) else _canonical(arguments)


def _canonical(value: Any) -> str:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    except orjson.JSONEncodeError:  # nested deeper than orjson writes
        return "nested"
