"""Gives the fields of a tool call's event, from which repetition shows without its text.

Each hash has two forms. The exact form ignores only JSON layout. The shape also masks values that
differ between otherwise identical runs. Sketches show how alike unequal calls and results are.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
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


class _Request:
    """What follows from a tool's name and arguments alone. Calls may share one."""

    def __init__(self, tool: str | None, arguments: Any) -> None:
        self._tool, self._arguments = tool, parsed(arguments)
        self.text = hashes.call_text(self._arguments)
        request = request_of(tool, self._arguments)
        self._command = request.command
        self.fields: RequestFields = {
            "deliberate_wait": hashes.is_wait(tool, self.text),
            "purpose": request.purpose,
            "program": request.program,
            "file": request.file,
            "input_text": request.command or self._arguments,
        }
        self.prints: Fingerprints = {}

    def add_command_line(self) -> None:
        if "command_line" not in self.fields:
            self.fields["command_line"] = _shown(self._command)

    def add_hashes(self) -> None:
        if "call_shape" not in self.prints:
            prints = self.prints
            prints["call_exact"], prints["call_shape"] = hashes.of_request(self._tool, self.text)

    def add_sketch(self) -> None:
        if self.text is not None and "call_sketch" not in self.prints:
            words = self._command or sketches.text_in(self._arguments)
            self.prints["call_sketch"] = sketches.call_sketch(words)


class CallContent:
    """A finished call, whose fingerprints are worked out in steps. See `work_out_together`."""

    def __init__(
        self, tool: str | None, arguments: Any, result: Any, result_size: int | None, failed: bool
    ) -> None:
        self._tool, self._arguments = tool, arguments
        self._result, self._result_size, self._failed = result, result_size, failed
        self._prints: Fingerprints = {"result_exact": None, "result_shape": None}
        self.steps_done = 0

    def fingerprints(self) -> Fingerprints:
        for step in self.STEPS[self.steps_done :]:
            step(self)
        self.steps_done = len(self.STEPS)
        return cast(Fingerprints, {**self._request.fields, **self._request.prints, **self._prints})

    def _read_request(self) -> None:
        self._request = _request(self._tool, self._arguments)

    def _hash_result(self) -> None:
        result, call, prints = self._result, self._request.text, self._prints
        call_shape = self._request.prints["call_shape"]
        if result is not None:
            text = result if isinstance(result, str) else hashes.canonical(result)
            exact, shape = hashes.of_result(text, call, call_shape)
            prints["result_exact"], prints["result_shape"] = exact, shape
            prints["output_text"] = result
        elif self._result_size is not None and call is not None:
            prints["result_exact"] = prints["result_shape"] = digest(call_shape, self._result_size)

    def _sketch_result(self) -> None:
        if self._result is not None:
            self._ends = shapes.ends_of(sketches.text_in(self._result))
            self._prints["result_sketch"] = sketches.result_sketch(self._ends)

    def _find_failure(self) -> None:
        if self._result is not None:
            purpose, prints = self._request.fields["purpose"], self._prints
            failure = failure_in(self._ends, purpose, self._failed)
            prints["failure"] = failure.signature if failure else None
            prints["error_line"] = _shown(failure.line) if failure else None
            prints["found_nothing"] = reports_absence(self._ends, purpose, failure)

    STEPS: "tuple[Callable[[CallContent], None], ...]" = (
        _read_request,
        lambda call: call._request.add_command_line(),
        lambda call: call._request.add_hashes(),
        lambda call: call._request.add_sketch(),
        _hash_result,
        _sketch_result,
        _find_failure,
    )


def work_out_together(calls: Iterable[tuple[int, CallContent]]) -> dict[int, CallContent]:
    """Takes each step for all the calls before the next step, which saves a quarter of the time.

    The processor's caches can hold the code of one step, but not of all. After an error, the result
    is incomplete: each call is then worked out when it is mapped, so that only the bad one fails.
    """
    by_key: dict[int, CallContent] = {}
    with suppress(Exception):
        by_key.update(calls)
        for number, step in enumerate(CallContent.STEPS, start=1):
            for call in by_key.values():
                if call.steps_done < number:
                    step(call)
                    call.steps_done = number
    return by_key


def request_fields(tool: str | None, arguments: Any) -> RequestFields:
    """The fields of a call that has only started."""
    request = _request(tool, arguments)
    request.add_command_line()
    return request.fields.copy()


def call_content(
    tool: str | None,
    arguments: Any,
    result: Any = None,
    result_size: int | None = None,
    *,
    failed: bool = False,
) -> CallContent:
    """Takes the arguments of `fingerprints`, and leaves the work for later."""
    is_short = _is_short(arguments) and _is_short(result)
    return (_remembered_call if is_short else CallContent)(
        tool, arguments, result, result_size, failed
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
    return call_content(tool, arguments, result, result_size, failed=failed).fingerprints()


def _request(tool: str | None, arguments: Any) -> _Request:
    return (_remembered_request if _is_short(arguments) else _Request)(tool, arguments)


def _is_short(content: Any) -> bool:
    return isinstance(content, str) and len(content) <= _LONGEST_REMEMBERED


# Each source of a client reports a call at its start and at its end, and a loop repeats it.
_remembered_request = lru_cache(maxsize=512)(_Request)
_remembered_call = lru_cache(maxsize=256)(CallContent)


def _shown(text: str | None) -> str | None:
    """One short line. It is redacted before the cut, since half a secret may not look like one."""
    if not text:
        return None
    line = redacted(text[: 4 * _SHOWN_CHARACTERS])
    if not line.isprintable():
        line = " ".join(inert(line).encode(errors="replace").decode().split())
    return line if len(line) <= _SHOWN_CHARACTERS else f"{line[: _SHOWN_CHARACTERS - 1]}…"
