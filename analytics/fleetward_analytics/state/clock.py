"""Corrects for a sender whose clock is wrong."""

import math
from collections.abc import Sequence

from fleetward_analytics.state.event import Event

_TOLERANCE_S = 30  # less than this is an exporter's batching, not a wrong clock


class ClockSkew:
    """A wrong clock shifts all of a sender's records, while late delivery affects only some.

    So the least delay of any request so far estimates the clock's error. Requests dated in the
    future are tracked separately, or one of them would backdate all that follow.
    """

    __slots__ = ("_least_ahead", "_least_delay")

    def __init__(self) -> None:
        self._least_ahead = self._least_delay = math.inf

    def correct(self, request: Sequence[Event]) -> None:
        """Sets `at` in events that were received together, and are in the order of their times."""
        for last in reversed(request):
            if last.is_told:
                break
        else:
            return
        delay = last.received_at - last.occurred_at
        if delay < -_TOLERANCE_S:
            error = self._least_ahead = min(self._least_ahead, delay)
        else:
            error = self._least_delay = delay if delay < self._least_delay else self._least_delay
        if not -_TOLERANCE_S <= error <= _TOLERANCE_S:
            for event in request:
                if event.is_told:
                    event.at = min(event.occurred_at + error, event.received_at)
