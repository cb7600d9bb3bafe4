"""The tool calls that a run has started and not yet finished."""

from collections import deque

from fleetward_analytics.state.event import Event
from fleetward_core.events import Purpose

_MOST = 64
_QUICK = frozenset({Purpose.EDIT, Purpose.READ, Purpose.SEARCH, Purpose.ASK})
_KILLED_WITHIN_S = 30  # of its timeout


class OpenCalls:
    """Sources lose records and reorder them, so a call also closes when later events imply it."""

    __slots__ = ("_finished", "_stepped_at", "starts")

    def __init__(self) -> None:
        self.starts: list[Event] = []  # the oldest first
        self._finished: deque[int] = deque(maxlen=_MOST)
        self._stepped_at = 0.0  # the last answer or result

    def start(self, event: Event) -> None:
        if event.call_id is None or event.call_id not in self._finished:
            self.starts = [*self.starts[1 - _MOST :], event]

    def finish(self, event: Event) -> None:
        if event.at > self._stepped_at:
            self._stepped_at = event.at
        if event.call_id is not None:
            self._finished.append(event.call_id)
        if not self.starts:
            return
        same = [s for s in self.starts if event.call_id is not None and s.call_id == event.call_id]
        # A start and its end can come from two sources, of which only one has ids.
        for start in (same or [s for s in self.starts if s.name == event.name])[:1]:
            self.starts.remove(start)

    def note_answer(self, event: Event) -> None:
        """A model is asked again only when its calls are done. Its own can start as it streams."""
        if self.starts:
            lasted_s = None if event.started_at is None else event.occurred_at - event.started_at
            self.close_before(self._stepped_at if lasted_s is None else event.at - lasted_s)
        if event.at > self._stepped_at:
            self._stepped_at = event.at

    def together(self) -> tuple[bool, bool, int | None]:
        """Whether any waits on purpose, whether any may need permission, and the timeout.

        That is the longest that the client itself lets one of these calls run.
        """
        waits, may_ask, longest_s = False, False, 0
        for start in self.starts:
            waits, may_ask = waits or bool(start.deliberate_wait), may_ask or not start.ok
            longest_s = max(longest_s, start.amount or 0)
        return waits, may_ask, longest_s + _KILLED_WITHIN_S if longest_s else None

    def are_quick(self) -> bool:
        """Whether only a person can hold up the oldest call, behind which the others may wait."""
        return bool(self.starts) and self.starts[0].purpose in _QUICK and not self.starts[0].amount

    def close_before(self, time: float) -> None:
        if self.starts:
            self.starts = [start for start in self.starts if start.at > time]
