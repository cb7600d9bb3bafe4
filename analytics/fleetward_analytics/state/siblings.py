"""Finds calls that one answer made together, and that came to nothing in the same way."""

from fleetward_analytics.state.event import Event

_TOGETHER_S = 1  # a model takes longer to answer, so its record is not just late


class Siblings:
    """The model saw none of their results before it made them all, so they are one attempt."""

    __slots__ = ("_last", "_reports_answers")

    def __init__(self) -> None:
        self._last: Event | None = None  # the last call since an answer
        self._reports_answers = False

    def note_answer(self) -> None:
        self._last, self._reports_answers = None, True

    def is_same_attempt(self, call: Event) -> bool:
        """Takes each call once. The very same call again is a repeat, even in one answer."""
        last, self._last = self._last, call
        if last is None or not self._reports_answers or call.call_exact == last.call_exact:
            return False
        fails_alike = call.failure is not None and call.failure == last.failure
        is_alike = fails_alike or bool(call.found_nothing and last.found_nothing)
        return is_alike and abs(call.at - last.at) < _TOGETHER_S
