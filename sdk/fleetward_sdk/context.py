"""Tracks which instance and turn the current thread or asyncio task is in."""

from contextvars import ContextVar

from opentelemetry.trace import Span

from fleetward_sdk.lifecycle import Lifecycle
from fleetward_sdk.runs import Work

# Separate from OpenTelemetry's current span. Otherwise the user's spans would get a parent that
# their own backend never receives.
current: "ContextVar[ContextBlock | None]" = ContextVar("fleetward", default=None)


class ContextBlock:
    """Makes an instance, and optionally a turn, current from construction until `leave`."""

    def __init__(
        self, lifecycle: Lifecycle, turn: Work | None = None, span: Span | None = None
    ) -> None:
        self.lifecycle, self.turn, self.span = lifecycle, turn, span
        self._outer, self._is_left = current.get(), False
        current.set(self)

    def leave(self) -> None:
        """Restores the enclosing block. Generators may leave in any order and any context."""
        self._is_left = True
        if current.get() is self:
            outer = self._outer
            while outer and outer._is_left:
                outer = outer._outer
            current.set(outer)
