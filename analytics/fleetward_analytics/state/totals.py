"""An instance's running totals of calls, tokens, cost and busy time, over all of its runs."""

import math
from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache

from fleetward_analytics.state.columns import Row, row_reader
from fleetward_analytics.state.event import MESSAGES_IN, Event, latest
from fleetward_core.events import EventKind
from fleetward_core.vocabulary import AT_REST, MID_TURN, Activity

WINDOW_S = 300
PROGRESSING_S = 60  # a run is progressing for this long after new work

_SLOT_S = 5  # the start of the window is known to within this
_MOST_SLOTS = WINDOW_S // _SLOT_S + 2
_MESSAGES_OUT = frozenset({EventKind.TURN_ENDED, EventKind.MESSAGE})
_UNKNOWN, _BLIND, _CHECKPOINT = Activity.UNKNOWN, EventKind.BLIND, EventKind.CHECKPOINT

# A call is of the first type that has a word in its tool's name.
_TOOL_TYPES = {
    "shell": ("bash", "shell", "exec", "command", "terminal", "stdin"),
    "edit": ("edit", "write", "patch", "replace", "create"),
    "read": ("read", "view", "grep", "glob", "search", "list", "fetch", "find"),
}


@lru_cache(maxsize=1024)
def tool_type(tool: str | None) -> str:
    name = (tool or "").lower()
    return next((k for k, words in _TOOL_TYPES.items() if any(w in name for w in words)), "other")


@dataclass(slots=True)
class Totals:
    """A total is None until its source has given that signal at all."""

    counted_to: float | None = None
    counted_activity: str = Activity.UNKNOWN.value
    counted_work_at: float | None = None
    total_busy_s: float = 0.0
    total_idle_s: float = 0.0
    total_productive_s: float = 0.0
    total_known_s: float = 0.0
    total_work: int = 0
    total_tool_calls: int | None = None
    total_tool_failures: int = 0
    total_shell_calls: int = 0
    total_edit_calls: int = 0
    total_read_calls: int = 0
    total_messages_in: int | None = None
    total_messages_out: int | None = None
    total_checkpoints: int | None = None
    total_output_size: int | None = None
    total_tokens: int | None = None
    total_cost_usd: float | None = None
    _earlier: deque[Row] = field(default_factory=deque)  # as at the end of each slot

    def add(self, event: Event, activity: str) -> None:
        """`activity` is the instance's, once the event has happened."""
        self._count_time(event)
        self.counted_to, self.counted_activity = event.received_at, activity
        if event.is_work:
            self.total_work += 1
            self.counted_work_at = latest(self.counted_work_at, event.at)
        if event.is_call:
            self._count_call(event)
        elif event.kind in MESSAGES_IN:
            self.total_messages_in = (self.total_messages_in or 0) + 1
        elif event.kind in _MESSAGES_OUT:
            self.total_messages_out = (self.total_messages_out or 0) + 1
        elif event.kind == _CHECKPOINT:
            self.total_checkpoints = (self.total_checkpoints or 0) + 1
        if event.output_size is not None:
            self.total_output_size = (self.total_output_size or 0) + event.output_size
        if event.output_tokens is not None:
            tokens = (event.input_tokens or 0) + event.output_tokens
            self.total_tokens = (self.total_tokens or 0) + tokens
        if event.cost_usd is not None:
            self.total_cost_usd = (self.total_cost_usd or 0.0) + event.cost_usd

    def at_window_start(self, now: float) -> Row:
        """Returns the totals as they were `WINDOW_S` before `now`, which must not go back."""
        start, earlier = now - WINDOW_S, self._earlier
        if self.counted_to is not None and self.counted_to <= start:
            if not earlier or earlier[-1][0] != self.counted_to:
                earlier.append(totals_row(self))
            return earlier[-1]
        self._forget_before(start)
        return earlier[0] if earlier and earlier[0][0] <= start else _NOTHING

    def _forget_before(self, start: float) -> None:
        earlier = self._earlier
        while len(earlier) > 1 and earlier[1][0] <= start:
            earlier.popleft()

    def _count_time(self, event: Event) -> None:
        since, until = self.counted_to, event.received_at
        if since is None or since == until:
            return
        if math.ceil(since / _SLOT_S) != math.ceil(until / _SLOT_S):
            self._earlier.append(totals_row(self))
            if len(self._earlier) > _MOST_SLOTS:  # usually `at_window_start` keeps it shorter
                self._forget_before(until - WINDOW_S)
        # The gap before a `blind` event is time that we did not watch.
        if self.counted_activity == _UNKNOWN or event.kind == _BLIND:
            return
        self.total_known_s += until - since
        if self.counted_activity in MID_TURN:
            self.total_busy_s += until - since
            if self.counted_work_at is not None:
                progressed_to = self.counted_work_at + PROGRESSING_S
                if progressed_to > since:
                    self.total_productive_s += min(progressed_to, until) - since
        elif self.counted_activity in AT_REST:
            self.total_idle_s += until - since

    def _count_call(self, event: Event) -> None:
        self.total_tool_calls = (self.total_tool_calls or 0) + 1
        self.total_tool_failures += event.ok is False
        match tool_type(event.name):
            case "shell":
                self.total_shell_calls += 1
            case "edit":
                self.total_edit_calls += 1
            case "read":
                self.total_read_calls += 1


totals_row = row_reader(Totals)
_NOTHING = totals_row(Totals())
