"""Follows the guarded calls of one run with the daemon's counts of repetition."""

import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from fleetward_core.content import hashes, shapes
from fleetward_core.content.arguments import parsed, request_of
from fleetward_core.content.failures import failure_in
from fleetward_core.repetition import Repetition, RepetitionLimits, SeenCalls
from fleetward_core.vocabulary import IncidentKind

_KEPT_CALLS = 50  # to show the daemon


@dataclass(slots=True)
class GuardedCall:
    """A finished call, with the fields that `Repetition` reads."""

    tool: str
    arguments: str
    result: str
    began_at: float
    at: float
    ok: bool | None
    has_failed: bool
    deliberate_wait: bool | None
    failure: int | None
    call_exact: int | None
    call_shape: int | None
    result_exact: int | None
    result_shape: int | None
    name: str | None = None
    subagent: str | None = None
    command_line: str | None = None
    program: str | None = None
    file: str | None = None


def fingerprinted(tool: str, arguments: str, began_at: float, result: str, ok: bool) -> GuardedCall:
    values = parsed(arguments)
    call = hashes.call_text(values)
    failure = failure_in(shapes.ends_of(result), request_of(tool, values).purpose, not ok)
    signature = failure.signature if failure else None
    exact, shape = hashes.of_request(tool, call)
    return GuardedCall(
        tool,
        arguments,
        result,
        began_at,
        time.monotonic(),
        ok,
        not ok or signature is not None,
        hashes.is_wait(tool, call),
        signature,
        exact,
        shape,
        *hashes.of_result(result, call, shape),
    )


class Loop(NamedTuple):
    kind: IncidentKind
    tool: str
    repeats: int
    evidence: str
    was_told: bool  # the model had been told of it, and went on


class CallHistory:
    """Safe to call from any thread."""

    def __init__(self, limits: RepetitionLimits) -> None:
        self._limits = limits
        self._lock = threading.Lock()
        self._seen, self._repetition = SeenCalls(), Repetition()
        self._calls: deque[GuardedCall] = deque(maxlen=_KEPT_CALLS)
        self._worked_at = 0.0
        self._told: dict[str, tuple[int, float]] = {}  # by series: its count then, and when
        self.unchecked: Loop | None = None  # found in a span, and waiting for `Guard.check`

    def take_calls(self) -> list[GuardedCall]:
        """Returns each call once, so that a second report does not repeat the first."""
        with self._lock:
            calls = list(self._calls)
            self._calls.clear()
        return calls

    def add(self, call: GuardedCall) -> Loop | None:
        """Returns the loop that this call completes, or continues after the model was told."""
        with self._lock:
            novelty = self._seen.add(call)
            self._repetition.add(call, novelty, self._limits)
            self._calls.append(call)
            if novelty.is_work:
                self._worked_at = call.at
            if self._repetition.polling and call.at - self._worked_at < self._limits.ceiling_s:
                return None
            return self._loop(call)

    def _loop(self, call: GuardedCall) -> Loop | None:
        counts, limits, found = self._repetition, self._limits, None
        for series, count, limit in (
            ("failures", counts.failure_repeats, limits.error_repeats),
            ("cycle", counts.cycle_repeats, limits.loop_repeats),
            ("stale", counts.stale_calls, limits.stale_calls),
        ):
            if count < limit:
                self._told.pop(series, None)
            elif series not in self._told or count < self._told[series][0]:
                self._told[series] = count, call.at
                found = found or self._describe(series, count, call, was_told=False)
            # A call that was already running is no answer to the message.
            elif count > self._told[series][0] and call.began_at >= self._told[series][1]:
                return self._describe(series, count, call, was_told=True)
        return found

    def _describe(self, series: str, count: int, call: GuardedCall, was_told: bool) -> Loop:
        if series == "failures":
            evidence = f"`{call.tool}` failed in the same way {count} times"
            return Loop(IncidentKind.ERROR_LOOP, call.tool, count, evidence, was_told)
        if series == "stale":
            evidence = f"{count} calls in a row, the last to `{call.tool}`, repeated earlier ones"
        elif (length := self._repetition.cycle_length) > 1:
            evidence = f"the same {length} calls had the same results {count} times in a row"
        else:
            evidence = f"the same `{call.tool}` call had the same result {count} times in a row"
        return Loop(IncidentKind.LOOP, call.tool, count, evidence, was_told)
