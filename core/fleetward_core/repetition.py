"""What a run's finished tool calls show: novelty, repetition, cycles and failures.

The daemon's states and the SDK's `Guard` both count with this.
"""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Protocol

FEWEST_REPEATS = 2
MAX_CYCLE = 5
RECENT_CALLS = 20  # the window of the shares
_SEEN_FOR_S = 1800  # a call not seen for this long is new again
_MOST_REMEMBERED = 3000
_FORGOTTEN_AT_ONCE = 1000  # which takes less time and memory than keeping them in order
_WINDOW, _FIRST_FLAGS = (int(digit * RECENT_CALLS, 16) for digit in "f1")
_FAILURE_LINGERS = 3  # a repeated failure still counts for this many calls


class Call(Protocol):
    """A finished tool call. The fields are those of `TelemetryEvent`."""

    at: float
    ok: bool | None
    name: str | None
    subagent: str | None
    command_line: str | None
    program: str | None
    file: str | None
    deliberate_wait: bool | None
    call_exact: int | None
    call_shape: int | None
    result_exact: int | None
    result_shape: int | None
    failure: int | None

    @property
    def has_failed(self) -> bool: ...


class Limits(Protocol):
    @property
    def error_repeats(self) -> int: ...
    @property
    def error_window_s(self) -> float: ...


@dataclass(frozen=True)
class RepetitionLimits:
    """The defaults of the `[detect]` settings of the same names."""

    loop_repeats: int = 5
    stale_calls: int = 15
    error_repeats: int = 4
    error_window_s: float = 300
    ceiling_s: float = 1800


DEFAULT_LIMITS = RepetitionLimits()


@dataclass(slots=True)
class Novelty:
    """How one call compares with the task's earlier ones. Missing content is never "seen"."""

    repeated: bool  # both the call and its result, apart from counters and times
    call_seen: bool
    result_seen: bool
    failed: bool
    is_work: bool


def _flags(novelty: Novelty) -> int:
    return (
        novelty.repeated | novelty.call_seen << 1 | novelty.result_seen << 2 | novelty.failed << 3
    )


class SeenCalls:
    """Remembers the calls and results of one task."""

    __slots__ = ("_seen_at",)

    def __init__(self) -> None:
        self._seen_at: dict[int, float] = {}

    def add(self, call: Call) -> Novelty:
        has_call, has_result = call.call_exact is not None, call.result_exact is not None
        owner, at = call.subagent, call.at
        call_seen = has_call and self._has_seen((owner, "call", call.call_exact), at)
        result_seen = has_result and self._has_seen((owner, "result", call.result_shape), at)
        pair_seen = has_result and self._has_seen((owner, call.call_shape, call.result_shape), at)
        repeated, failed = has_call and pair_seen, call.ok is False
        # A repeated call that fails in a new way, as when we interrupt it, is not new work.
        is_new_failure = not call_seen and (not pair_seen if has_result else has_call)
        is_work = is_new_failure if failed else not repeated
        return Novelty(repeated, call_seen, result_seen, failed, is_work)

    def _has_seen(self, identity: Hashable, at: float) -> bool:
        key, seen_at = hash(identity), self._seen_at  # a tuple takes more memory
        before = seen_at.get(key)
        seen_at[key] = at
        if len(seen_at) > _MOST_REMEMBERED + _FORGOTTEN_AT_ONCE:
            self._seen_at = dict(sorted(seen_at.items(), key=itemgetter(1))[-_MOST_REMEMBERED:])
        return before is not None and at - before <= _SEEN_FOR_S


@dataclass(slots=True)
class _Failures:
    """Identical failures: their number, their last few times, and when their series began."""

    times: deque[float]
    since: float
    count: int = 0


@dataclass(slots=True)
class Repetition:
    """The counts of one stretch, which begins at a prompt or at an action of ours.

    They restart there so that the same evidence does not raise a second alarm.
    """

    last_tool: str | None = None
    last_command: str | None = None
    last_program: str | None = None
    last_file: str | None = None
    polling: bool = False
    # Divided by a full window, so that a stretch's first few calls cannot make a large share.
    repeated_share: float | None = None
    repeated_call_share: float | None = None
    repeated_result_share: float | None = None
    failure_share: float | None = None
    stale_calls: int = 0
    stale_since: float | None = None  # the time of the last call before the stale ones
    fresh_calls: int = 0
    # The cycle of identical calls and results that has repeated most often.
    cycle_repeats: int = 0
    cycle_length: int = 1
    cycle_since: float | None = None
    failure_repeats: int = 0
    failing_tool: str | None = None
    failing_command: str | None = None
    failing_since: float | None = None
    _calls: int = 0
    _polled: int = -MAX_CYCLE  # this and `_failed` are numbers of calls
    _failed: int = -_FAILURE_LINGERS
    _failing_call: int | None = None
    _recent: int = 0  # four bits for each recent call; see `_flags`
    _identities: deque[Hashable] = field(default_factory=lambda: deque([None] * MAX_CYCLE))
    _echoes: list[tuple[int, float]] = field(default_factory=lambda: [(0, 0.0)] * MAX_CYCLE)
    _of_one_call: dict[Hashable, _Failures] = field(default_factory=dict)
    _passed: dict[Hashable, int] = field(default_factory=dict)  # the successes of failed calls
    _in_a_row: dict[Hashable, _Failures] = field(default_factory=dict)

    def add(self, call: Call, novelty: Novelty, limits: Limits) -> None:
        follows = self._calls > 0
        self._calls += 1
        self.last_tool = call.name or self.last_tool
        self.last_command, self.last_program = call.command_line, call.program
        self.last_file = call.file
        self._polled = self._calls if call.deliberate_wait else self._polled
        self.polling = self._calls - self._polled < MAX_CYCLE
        recent = self._recent = (self._recent << 4 | _flags(novelty)) & _WINDOW
        self.repeated_share = (recent & _FIRST_FLAGS).bit_count() / RECENT_CALLS
        self.repeated_call_share = (recent >> 1 & _FIRST_FLAGS).bit_count() / RECENT_CALLS
        self.repeated_result_share = (recent >> 2 & _FIRST_FLAGS).bit_count() / RECENT_CALLS
        self.failure_share = (recent >> 3 & _FIRST_FLAGS).bit_count() / RECENT_CALLS
        if novelty.repeated and follows:
            self.stale_calls += 1
        else:
            self.stale_calls, self.stale_since = 0, call.at
        is_fresh = follows and not (novelty.result_seen or novelty.failed)
        self.fresh_calls = self.fresh_calls + 1 if is_fresh else 0
        self._count_cycles(call)
        self._count_failures(call, limits)

    def _count_cycles(self, call: Call) -> None:
        has_content = call.call_exact is not None and call.result_exact is not None
        identity = (call.subagent, call.call_exact, call.result_exact) if has_content else None
        self.cycle_repeats, self.cycle_length, self.cycle_since = 1, 1, call.at
        if identity is None or identity not in self._identities:
            self._echoes = [(0, call.at)] * MAX_CYCLE
        else:
            # For each length: how many calls in a row equal the one that many before, and since.
            for position, earlier in enumerate(self._identities):
                if identity != earlier:
                    self._echoes[position] = 0, call.at
                    continue
                echoes, since = self._echoes[position]
                self._echoes[position], length = (echoes + 1, since), position + 1
                if (rounds := (echoes + 1) // length + 1) > self.cycle_repeats:
                    self.cycle_repeats, self.cycle_length, self.cycle_since = rounds, length, since
        self._identities.pop()
        self._identities.appendleft(identity)

    def _count_failures(self, call: Call, limits: Limits) -> None:
        """Counts recent identical failures, of the same call or with no success in between."""
        series = []
        if not call.has_failed:
            self._in_a_row.clear()
            if (call.subagent, call.call_exact) in self._passed:
                self._passed[call.subagent, call.call_exact] += 1
        else:
            if call.ok is False and call.call_exact is not None and call.result_exact is not None:
                # A call that has succeeded since, as a test that was mended, begins a new series.
                passes = self._passed.setdefault((call.subagent, call.call_exact), 0)
                if len(self._passed) > _MOST_REMEMBERED:
                    del self._passed[next(iter(self._passed))]
                key = call.subagent, call.call_exact, call.result_shape, passes
                series.append(_recur(self._of_one_call, key, call.at, limits))
            if signature := call.failure or call.result_shape or call.call_exact:
                series.append(_recur(self._in_a_row, (call.subagent, signature), call.at, limits))
        if series and (repeated := [each for each in series if each]):
            self.failure_repeats = max(each.count for each in repeated)
            self.failing_since = min(each.since for each in repeated)
            self.failing_tool = call.name or self.failing_tool
            self.failing_command = call.command_line
            self._failed, self._failing_call = self._calls, call.call_exact
        elif self._calls - self._failed >= _FAILURE_LINGERS or (
            not call.has_failed and call.call_exact and call.call_exact == self._failing_call
        ):
            self.failure_repeats = 0


def _recur(
    known: dict[Hashable, _Failures], key: Hashable, at: float, limits: Limits
) -> _Failures | None:
    """Notes a failure, and returns its series if that is now frequent enough to count."""
    failures = known.pop(key, None) or _Failures(deque(maxlen=limits.error_repeats), at)
    known[key] = failures
    if len(known) > _MOST_REMEMBERED:
        del known[next(iter(known))]
    times = failures.times
    if times and at - times[-1] > limits.error_window_s:
        failures.since = at
    times.append(at)
    failures.count += 1
    is_frequent = len(times) == limits.error_repeats and at - times[0] <= limits.error_window_s
    return failures if is_frequent else None
