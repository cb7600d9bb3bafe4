"""Gives the fields of a tool call's event, from which repetition shows without its text.

Each hash has two forms. The exact form ignores only JSON layout. The shape also masks values that
differ between otherwise identical runs. Sketches show how alike unequal calls and results are.
"""

from functools import lru_cache
from typing import Any, TypedDict, cast

from fleetward_core.content import hashes, shapes, sketches
from fleetward_core.content.arguments import parsed, request_of
from fleetward_core.content.failures import failure_in, reports_absence
from fleetward_core.events import Purpose, digest
from fleetward_core.redaction import redacted
from fleetward_core.text import inert

_SHOWN_CHARACTERS = 160
_LONGEST_REMEMBERED = 4000


class RequestFields(TypedDict, total=False):
    deliberate_wait: bool
    purpose: Purpose
    command_line: str | None
    program: str | None
    file: str | None
    input_text: Any  # whole, as `output_text` is; see excerpts.py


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
    output_text: Any


class _Call:
    """What follows from a tool's name and arguments alone."""

    def __init__(self, tool: str | None, arguments: Any) -> None:
        self._tool, self._arguments = tool, parsed(arguments)
        self.text = hashes.call_text(self._arguments)
        self.request = request = request_of(tool, self._arguments)
        self.fields: RequestFields = {
            "deliberate_wait": hashes.is_wait(tool, self.text),
            "purpose": request.purpose,
            "command_line": _shown(request.command),
            "program": request.program,
            "file": request.file,
            "input_text": request.command or self._arguments,
        }
        self._prints: Fingerprints | None = None

    def prints(self) -> Fingerprints:
        if self._prints is None:
            exact, shape = hashes.of_request(self._tool, self.text)
            self._prints = prints = cast(Fingerprints, self.fields.copy())
            prints["call_exact"], prints["call_shape"] = exact, shape
            prints["result_exact"] = prints["result_shape"] = None
            if self.text is not None:
                words = self.request.command or sketches.text_in(self._arguments)
                prints["call_sketch"] = sketches.call_sketch(words)
        return self._prints.copy()


def _call(tool: str | None, arguments: Any) -> _Call:
    return (_remembered_call if _is_short(arguments) else _Call)(tool, arguments)


def _is_short(content: Any) -> bool:
    return isinstance(content, str) and len(content) <= _LONGEST_REMEMBERED


def request_fields(tool: str | None, arguments: Any) -> RequestFields:
    """The fields of a call that has only started."""
    return _call(tool, arguments).fields.copy()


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
    is_short = _is_short(arguments) and _is_short(result)
    work_out = _remembered_fingerprints if is_short else _fingerprints
    return work_out(tool, arguments, result, result_size, failed).copy()


def _fingerprints(
    tool: str | None, arguments: Any, result: Any, result_size: int | None, failed: bool
) -> Fingerprints:
    call = _call(tool, arguments)
    prints = call.prints()
    if result is not None:
        text = result if isinstance(result, str) else hashes.canonical(result)
        exact, shape = hashes.of_result(text, call.text, prints["call_shape"])
        prints["result_exact"], prints["result_shape"], prints["output_text"] = exact, shape, result
        prints.update(_result_fields(sketches.text_in(result), call.request.purpose, failed))
    elif result_size is not None and call.text is not None:
        prints["result_exact"] = prints["result_shape"] = digest(prints["call_shape"], result_size)
    return prints


# Each source of a client reports a call at its start and at its end, and a loop repeats it.
_remembered_call = lru_cache(maxsize=512)(_Call)
_remembered_fingerprints = lru_cache(maxsize=256)(_fingerprints)


def _result_fields(text: str, purpose: Purpose, failed: bool) -> Fingerprints:
    text = shapes.ends_of(text)
    failure = failure_in(text, purpose, failed)
    return {
        "result_sketch": sketches.result_sketch(text),
        "failure": failure.signature if failure else None,
        "error_line": _shown(failure.line) if failure else None,
        "found_nothing": reports_absence(text, purpose, failure),
    }


def _shown(text: str | None) -> str | None:
    """One short line. It is redacted before the cut, since half a secret may not look like one."""
    if not text:
        return None
    line = redacted(text[: 4 * _SHOWN_CHARACTERS])
    if not line.isprintable():
        line = " ".join(inert(line).encode(errors="replace").decode().split())
    return line if len(line) <= _SHOWN_CHARACTERS else f"{line[: _SHOWN_CHARACTERS - 1]}…"
