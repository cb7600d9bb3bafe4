"""Gives the fields of a tool call's event, from which repetition shows without its text.

Each hash has two forms. The exact form ignores only JSON layout. The shape also masks values that
differ between otherwise identical runs. Sketches show how alike unequal calls and results are.
"""

from typing import Any, TypedDict

from fleetward_collector.excerpts import LONGEST_ARGUMENTS, LONGEST_RESULT, excerpt
from fleetward_core.content import hashes, shapes, sketches
from fleetward_core.content.arguments import Request, parsed, request_of
from fleetward_core.content.failures import failure_in, reports_absence
from fleetward_core.events import Purpose, digest
from fleetward_core.redaction import redacted
from fleetward_core.text import inert

_SHOWN_CHARACTERS = 160


class RequestFields(TypedDict, total=False):
    deliberate_wait: bool
    purpose: Purpose
    command_line: str | None
    program: str | None
    file: str | None
    input_text: str | None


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
    output_text: str | None


def request_fields(tool: str | None, arguments: Any) -> RequestFields:
    """The fields of a call that has only started."""
    arguments = parsed(arguments)
    return _request_fields(
        tool, arguments, hashes.call_text(arguments), request_of(tool, arguments)
    )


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
    call, request = hashes.call_text(arguments), request_of(tool, arguments)
    text = result if result is None or isinstance(result, str) else hashes.canonical(result)
    known = hashes.of_call(tool, call, text)
    prints = Fingerprints(
        call_exact=known.call_exact,
        call_shape=known.call_shape,
        result_exact=known.result_exact,
        result_shape=known.result_shape,
    )
    prints.update(_request_fields(tool, arguments, call, request))  # type: ignore[typeddict-item]
    if call is not None:
        prints["call_sketch"] = sketches.call_sketch(request.command or sketches.text_in(arguments))
    if result is not None:
        prints.update(_result_fields(sketches.text_in(result), request, failed))
        prints["output_text"] = excerpt(result, LONGEST_RESULT)
    elif result_size is not None and call is not None:
        prints["result_exact"] = prints["result_shape"] = digest(prints["call_shape"], result_size)
    return prints


def _request_fields(
    tool: str | None, arguments: Any, call: str | None, request: Request
) -> RequestFields:
    return RequestFields(
        deliberate_wait=hashes.is_wait(tool, call),
        purpose=request.purpose,
        command_line=_shown(request.command),
        program=request.program,
        file=request.file,
        input_text=excerpt(request.command or arguments, LONGEST_ARGUMENTS),
    )


def _result_fields(text: str, request: Request, failed: bool) -> Fingerprints:
    text = shapes.ends_of(text)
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
