"""How fast a run gets answers from its model.

Only finished waits are measured: one that is still going on may end in a long, good answer.
"""

from array import array
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetward_analytics.state.event import Event, latest

_CALL_TOKENS = 100  # a call takes about as long to start as this many tokens take to come
_READ_PER_WRITTEN = 50  # a model that caches nothing reads about this much faster than it writes
_FEW, _SEVERAL = 5, 10  # an odd number and an even one
_SLOW = 2  # times as long as usual


class Sample(NamedTuple):
    """What one event measured, in the order of `MEASURES`."""

    wait_s: float | None = None
    tool_s: float | None = None
    work_gap_s: float | None = None
    token_s: float | None = None
    read_token_s: float | None = None
    calls_per_answer: int | None = None


class _Answer(NamedTuple):
    received_at: float
    began_at: float
    wait_s: float
    tokens: int
    work: int
    calls: int
    usual_work_gap_s: float | None


class Stopwatch:
    """Measures waits, which exclude the time between turns, at dialogs and in tools."""

    __slots__ = ("_calls", "_last_at", "_waited_s", "_work", "work_by_answer")

    def __init__(self) -> None:
        self._last_at: float | None = None  # of an answer or a call
        self._waited_s: float | None = None  # since the last new work
        self._calls: int | None = None  # this and `_work` count from the last answer
        self._work = 0
        self.work_by_answer = 0  # the new work between the last two answers

    def measure(self, event: Event, turn_started_at: float | None) -> Sample:
        lasted_s = None if event.started_at is None else event.occurred_at - event.started_at
        if event.is_answer:
            return self._answer(event, max(self._last_at or 0, turn_started_at or 0), lasted_s)
        if event.is_call:
            self._last_at, self._calls = latest(self._last_at, event.at), (self._calls or 0) + 1
        gap_s = None
        if event.is_work:
            self._work += 1
            gap_s, self._waited_s = self._waited_s, None if self._waited_s is None else 0.0
        return Sample(None, lasted_s if event.is_call else None, gap_s)

    def _answer(self, event: Event, began_at: float, lasted_s: float | None) -> Sample:
        # The first span that we see of a run is also where its turn seems to start.
        wait_s = event.at - began_at if 0 < began_at < event.at else lasted_s
        self._last_at = latest(self._last_at, event.at)
        calls, self._calls = self._calls, None if self._calls is None else 0
        self.work_by_answer, self._work = self._work, 0
        if wait_s:
            self._waited_s = (self._waited_s or 0) + wait_s
        if wait_s is None or event.output_tokens is None:
            return Sample(wait_s, calls_per_answer=calls)
        written = event.output_tokens + _CALL_TOKENS
        read = (event.input_tokens or 0) / _READ_PER_WRITTEN
        token_s, read_token_s = max(wait_s / written, 1e-4), max(wait_s / (written + read), 1e-5)
        return Sample(wait_s, None, None, token_s, read_token_s, calls)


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
    _began_ats: tuple[float, ...] = ()
    _waits: "array[float]" = field(default_factory=lambda: array("d"))
    _token_s: "array[float]" = field(default_factory=lambda: array("d"))
    _read_token_s: "array[float]" = field(default_factory=lambda: array("d"))

    def add(
        self,
        event: Event,
        sample: Sample,
        work: int,
        usual: Mapping[str, float | None],
        span_s: float,
    ) -> None:
        if sample.wait_s is None:
            return
        has_tokens = event.output_tokens is not None
        answer = _Answer(
            event.received_at,
            event.at - sample.wait_s,
            sample.wait_s,
            (event.output_tokens or 0) + _CALL_TOKENS * has_tokens,
            work,
            sample.calls_per_answer or 0,
            usual["work_gap_s"],
        )
        self._began_at = self._began_at or answer.began_at
        self._extend_span(answer, span_s)
        self.span_tokens = self._tokens if has_tokens else self.span_tokens
        self.span_is_full = event.at - self._began_at >= span_s
        self._update_medians(answer, sample)
        recent_s, usual_s = self.recent_token_s, usual["token_s"]
        is_slow = recent_s is not None and usual_s is not None and recent_s > _SLOW * usual_s
        self.slow_since = (self.slow_since or self.recent_began_at) if is_slow else None

    def _extend_span(self, answer: _Answer, span_s: float) -> None:
        self._span.append(answer)
        self._count(answer, 1)
        self.span_longest_s = max(self.span_longest_s, answer.wait_s)
        while self._span[0].received_at <= answer.received_at - span_s:
            self._count(oldest := self._span.popleft(), -1)
            if answer.wait_s < oldest.wait_s == self.span_longest_s:
                self.span_longest_s = max(each.wait_s for each in self._span)
        self.earlier_work_gap_s = self._span[0].usual_work_gap_s

    def _count(self, answer: _Answer, sign: int) -> None:
        self.span_answers += sign
        self.span_wait_s += sign * answer.wait_s
        self.span_work += sign * answer.work
        self.span_calls += sign * answer.calls
        self._tokens += sign * answer.tokens

    def _update_medians(self, answer: _Answer, sample: Sample) -> None:
        self._began_ats = (*self._began_ats[-(_FEW // 2) :], answer.began_at)
        if len(self._began_ats) > _FEW // 2:
            self.recent_began_at = self._began_ats[0]
        self._waits.append(answer.wait_s)
        del self._waits[:-_FEW]
        if len(self._waits) == _FEW:
            self.recent_wait_s = sorted(self._waits)[_FEW // 2]
        token_s, read_token_s = self._token_s, self._read_token_s
        if sample.token_s is None or sample.read_token_s is None:
            del token_s[:], read_token_s[:]  # a median is of answers in a row
            return
        token_s.append(sample.token_s)
        read_token_s.append(sample.read_token_s)
        del token_s[:-_SEVERAL], read_token_s[:-_SEVERAL]
        if len(token_s) >= _FEW:
            self.recent_token_s = sorted(token_s[-_FEW:])[_FEW // 2]
            self.recent_read_token_s = sorted(read_token_s[-_FEW:])[_FEW // 2]
        if len(token_s) == _SEVERAL:
            self.steady_token_s = _median_of_several(token_s)
            self.steady_read_token_s = _median_of_several(read_token_s)


def _median_of_several(values: Iterable[float]) -> float:
    by_size = sorted(values)
    return (by_size[_SEVERAL // 2 - 1] + by_size[_SEVERAL // 2]) / 2
