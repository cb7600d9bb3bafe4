"""Counts calls that differ from each other and still get a run nowhere.

`Repetition` counts equal calls. The series here are told by what the calls brought back.
"""

from collections import deque
from dataclasses import dataclass, field

from fleetward_analytics.state.content import Outcome, are_alike
from fleetward_analytics.state.event import Event
from fleetward_core.events import Purpose
from fleetward_core.settings import DetectSettings

STANDS_FOR_CALLS = 10  # a series that has not grown for this many calls was left behind

_MOST_REMEMBERED = 32
_FINISH = Purpose.FINISH


@dataclass(slots=True)
class Futility:
    """The series of one stretch. Each has a count, and the time of its first call."""

    # Failures that had all been seen before, whatever was edited in between.
    lasting_failures: int = 0
    lasting_since: float | None = None
    # Calls in a row that failed or found nothing, and how many of them found nothing.
    fruitless_calls: int = 0
    fruitless_since: float | None = None
    empty_calls: int = 0
    # How often one edit was made, with no new edit and no news in between.
    same_edits: int = 0
    same_edits_since: float | None = None
    edited_file: str | None = None
    # How often the task was declared done, likewise.
    finishes: int = 0
    finishes_since: float | None = None
    finish_tool: str | None = None
    # The latest failure.
    failed_tool: str | None = None
    failed_command: str | None = None
    failed_program: str | None = None
    failed_file: str | None = None
    error_line: str | None = None
    _failed: Event | None = None
    _has_worked_since: bool = False  # the failed call's program, for the same purpose
    _since_failure: int = 0  # this and the next are numbers of calls
    _since_repeat: int = 0
    _failures: deque[int] = field(default_factory=lambda: deque(maxlen=_MOST_REMEMBERED))
    _edits: deque[int] = field(default_factory=lambda: deque(maxlen=_MOST_REMEMBERED))
    _edit_series: dict[int, tuple[int, float]] = field(default_factory=dict)

    def restarted(self) -> "Futility":
        """The counts begin again, but the failures and edits that were seen stay known."""
        return Futility(_failures=self._failures, _edits=self._edits)

    def has_reached(self, limits: DetectSettings) -> bool:
        """Whether a series is long enough for its detector."""
        return (
            self.lasting_failures >= limits.futile_repeats
            or self.finishes >= limits.futile_repeats
            or self.fruitless_calls >= limits.fruitless_calls
            or self.same_edits >= limits.loop_repeats
        )

    def add(self, call: Event, outcome: Outcome) -> bool:
        """Returns whether the call failed in a way that had been seen before."""
        self._count_fruitless(call, outcome)
        self._count_repeats(call, outcome)
        return self._count_failures(call)

    def _count_fruitless(self, call: Event, outcome: Outcome) -> None:
        if not (call.has_failed or outcome.found_nothing):
            self.fruitless_calls = self.empty_calls = 0
            return
        self.fruitless_since = self.fruitless_since if self.fruitless_calls else call.at
        self.fruitless_calls += 1
        self.empty_calls += _is_empty_search(call)

    def _count_repeats(self, call: Event, outcome: Outcome) -> None:
        edit = call.call_exact if call.has_edited else None
        is_finish = call.purpose == _FINISH
        self._since_repeat = 0 if edit is not None or is_finish else self._since_repeat + 1
        has_moved_on = (
            (outcome.is_news and not is_finish) if edit is None else edit not in self._edits
        )
        if has_moved_on or self._since_repeat > STANDS_FOR_CALLS:
            self.same_edits = self.finishes = 0
            self._edit_series.clear()
        if edit is not None:
            count, since = self._edit_series.get(edit, (0, call.at))
            self._edit_series[edit] = count + 1, since
            self._edits.append(edit)
            if count >= self.same_edits:
                self.same_edits, self.same_edits_since = count + 1, since
                self.edited_file = call.file
        elif is_finish:
            self.finishes_since = self.finishes_since if self.finishes else call.at
            self.finishes, self.finish_tool = self.finishes + 1, call.name

    def _count_failures(self, call: Event) -> bool:
        self._since_failure += 1
        if call.has_failed and not _is_empty_search(call):
            self.failed_tool, self.failed_command = call.name, call.command_line
            self.failed_program, self.failed_file = call.program, call.file
            self.error_line = call.error_line
            if call.failure is not None:
                return self._count_failure(call, call.failure)
        if self._failed and not call.has_failed and call.purpose == self._failed.purpose:
            self._has_worked_since |= (
                call.program is not None and call.program == self._failed.program
            )
            if _is_like(call, self._failed):  # the call that failed has now succeeded
                self.lasting_failures = 0
        if self._since_failure > STANDS_FOR_CALLS:
            self.lasting_failures = 0
        return False

    def _count_failure(self, call: Event, signature: int) -> bool:
        if not (is_known := signature in self._failures):
            self._failures.append(signature)
            self.lasting_failures = 0
        elif self._has_worked_since and self._failed and not _is_like(call, self._failed):
            self.lasting_failures = 0  # another target, which fails in the program's usual words
        self.lasting_since = self.lasting_since if self.lasting_failures else call.at
        self.lasting_failures += 1
        self._failed, self._since_failure, self._has_worked_since = call, 0, False
        return is_known


def _is_like(call: Event, other: Event) -> bool:
    """Whether it is the same call, perhaps with other options."""
    return call.call_shape == other.call_shape or are_alike(call.call_sketch, other.call_sketch)


def _is_empty_search(call: Event) -> bool:
    """`grep` reports this as a failure."""
    return bool(call.found_nothing) and call.purpose == Purpose.SEARCH
