"""Whose `with` block or turn this thread or task is in."""

from contextvars import ContextVar

from opentelemetry.trace import Span

from fleetward_sdk.lifecycle import Lifecycle

# It is not OpenTelemetry's current span, or the user's spans would have a parent that their
# backend lacks.
current: "ContextVar[ContextBlock | None]" = ContextVar("fleetward", default=None)


class ContextBlock:
    """It is entered as it is made."""

    def __init__(self, life: Lifecycle, turn: Span | None = None) -> None:
        self.life, self.turn = life, turn
        self._outer, self._is_left = current.get(), False
        current.set(self)

    def leave(self) -> None:
        """Generators leave theirs in any order, and in any context."""
        self._is_left = True
        if current.get() is self:
            outer = self._outer
            while outer and outer._is_left:
                outer = outer._outer
            current.set(outer)
