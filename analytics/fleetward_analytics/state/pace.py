"""How fast a run gets answers from its model.

Only finished waits are measured: one that is still going on may end in a long, good answer.
"""

from array import array
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from fleetward_analytics.state.baselines import TOKEN, WORK_GAP, Sample
from fleetward_analytics.state.event import Event

_CALL_TOKENS = 100  # a call takes about as long to start as this many tokens take to come
_READ_PER_WRITTEN = 50  # a model that caches nothing reads about this much faster than it writes
_FEW, _SEVERAL = 5, 10  # an odd number and an even one
# Where their medians are.
_OF_FEW, _OF_SEVERAL = _FEW // 2, slice(_SEVERAL // 2 - 1, _SEVERAL // 2 + 1)
_SLOW = 2  # times as long as usual
_wait_s = attrgetter("wait_s")


@dataclass(slots=True)
class _Answer:
    received_at: float
    wait_s: float
    tokens: int
    work: int
    calls: int
    usual_work_gap_s: float | None


class Stopwatch:
    """Measures waits, which exclude the time between turns, at dialogs and in tools."""

    __slots__ = ("_calls", "_last_at", "_waited_s", "_work", "work_by_answer")

    def __init__(self) -> None:
        self._last_at = 0.0  # of an answer or a call
        self._waited_s: float | None = None  # since the last new work
        self._calls: int | None = None  # this and `_work` count from the last answer
        self._work = 0
        self.work_by_answer = 0  # the new work between the last two answers

    def measure(self, event: Event, turn_started_at: float | None) -> Sample:
        """In the order of `MEASURES`: wait, tool, work gap, token, read token, calls."""
        lasted_s = None if event.started_at is None else event.occurred_at - event.started_at
        last_at = self._last_at
        if event.at > last_at and (event.is_answer or event.is_call):
            self._last_at = event.at
        if event.is_answer:
            return self._answer(event, max(last_at, turn_started_at or 0), lasted_s)
        if event.is_call:
            self._calls = (self._calls or 0) + 1
        gap_s = None
        if event.is_work:
            self._work += 1
            gap_s, self._waited_s = self._waited_s, None if self._waited_s is None else 0.0
        tool_s = lasted_s if event.is_call else None
        return None, tool_s, gap_s, None, None, None

    def _answer(self, event: Event, began_at: float, lasted_s: float | None) -> Sample:
        # The first span that we see of a run is also where its turn seems to start.
        wait_s = event.at - began_at if 0 < began_at < event.at else lasted_s
        calls, self._calls = self._calls, None if self._calls is None else 0
        self.work_by_answer, self._work = self._work, 0
        if wait_s:
            self._waited_s = (self._waited_s or 0) + wait_s
        if wait_s is None or event.output_tokens is None:
            return wait_s, None, None, None, None, calls
        written = event.output_tokens + _CALL_TOKENS
        read = (event.input_tokens or 0) / _READ_PER_WRITTEN
        token_s, read_token_s = max(wait_s / written, 1e-4), max(wait_s / (written + read), 1e-5)
        return wait_s, None, None, token_s, read_token_s, calls


@dataclass(slots=True)
class Pace:
    """Medians over a task's last few answers, and sums over its last `degraded_s`: the span."""

    recent_wait_s: float | None = None
    recent_token_s: float | None = None
    recent_read_token_s: float | None = None
    steady_token_s: float | None = None
    steady_read_token_s: float | None = None
    recent_began_at: float | None = None
    slow_since: float | None = None
    span_answers: int = 0
    span_wait_s: float = 0.0
    span_longest_s: float = 0.0
    span_work: int = 0
    span_calls: int = 0
    span_tokens: int | None = None
    span_is_full: bool = False
    # The baseline at the start of the span, before a slow span could affect it.
    earlier_work_gap_s: float | None = None
    _began_at: float | None = None
    _tokens: int = 0
    _span: deque[_Answer] = field(default_factory=deque)
    # Arrays, as a fleet's floats would not fit in the cache.
    _began_ats: "array[float]" = field(default_factory=lambda: array("d"))
    _waits: "array[float]" = field(default_factory=lambda: array("d"))
    _token_s: "array[float]" = field(default_factory=lambda: array("d"))
    _read_token_s: "array[float]" = field(default_factory=lambda: array("d"))

    def add(
        self, event: Event, sample: Sample, work: int, usual: Sequence[float | None], span_s: float
    ) -> None:
        """Takes each answer."""
        wait_s, _, _, token_s, read_token_s, calls = sample
        if wait_s is None:
            return
        tokens = 0 if event.output_tokens is None else event.output_tokens + _CALL_TOKENS
        answer = _Answer(event.received_at, wait_s, tokens, work, int(calls or 0), usual[WORK_GAP])
        self._began_at = self._began_at or event.at - wait_s
        self._extend_span(answer, span_s)
        self.span_tokens = self._tokens if tokens else self.span_tokens
        self.span_is_full = event.at - self._began_at >= span_s
        self._update_waits(event.at - wait_s, wait_s)
        if token_s is None or read_token_s is None:
            del self._token_s[:], self._read_token_s[:]  # a median is of answers in a row
        else:
            self._update_token_times(token_s, read_token_s)
        recent_s, usual_s = self.recent_token_s, usual[TOKEN]
        is_slow = recent_s is not None and usual_s is not None and recent_s > _SLOW * usual_s
        self.slow_since = (self.slow_since or self.recent_began_at) if is_slow else None

    def _extend_span(self, answer: _Answer, span_s: float) -> None:
        span = self._span
        span.append(answer)
        self._count(answer, 1)
        if answer.wait_s > self.span_longest_s:
            self.span_longest_s = answer.wait_s
        while span[0].received_at <= answer.received_at - span_s:
            self._count(oldest := span.popleft(), -1)
            if answer.wait_s < oldest.wait_s == self.span_longest_s:
                self.span_longest_s = max(map(_wait_s, span))
        self.span_answers, self.earlier_work_gap_s = len(span), span[0].usual_work_gap_s

    def _count(self, answer: _Answer, sign: int) -> None:
        self.span_wait_s += sign * answer.wait_s
        self.span_work += sign * answer.work
        self.span_calls += sign * answer.calls
        self._tokens += sign * answer.tokens

    def _update_waits(self, began_at: float, wait_s: float) -> None:
        began_ats, waits = self._began_ats, self._waits
        began_ats.append(began_at)
        waits.append(wait_s)
        if len(began_ats) > _OF_FEW:
            self.recent_began_at = began_ats.pop(0)
        if len(waits) == _FEW:
            self.recent_wait_s = sorted(waits)[_OF_FEW]
            del waits[0]

    def _update_token_times(self, token_s: float, read_token_s: float) -> None:
        written, read = self._token_s, self._read_token_s
        written.append(token_s)
        read.append(read_token_s)
        if len(written) >= _FEW:
            self.recent_token_s = sorted(written[-_FEW:])[_OF_FEW]
            self.recent_read_token_s = sorted(read[-_FEW:])[_OF_FEW]
        if len(written) == _SEVERAL:
            self.steady_token_s = sum(sorted(written)[_OF_SEVERAL]) / 2
            self.steady_read_token_s = sum(sorted(read)[_OF_SEVERAL]) / 2
            del written[0], read[0]
