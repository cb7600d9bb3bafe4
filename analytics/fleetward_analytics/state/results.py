"""Follows the content of one run's tool calls, and decides which of them are no new work."""

from fleetward_analytics.state.content import ALIKE, Content, SeenContent
from fleetward_analytics.state.event import Event
from fleetward_analytics.state.futility import STANDS_FOR_CALLS, Futility
from fleetward_core.events import Purpose
from fleetward_core.repetition import RECENT_CALLS
from fleetward_core.settings import DetectSettings

_PROVE_NOTHING = (Purpose.EDIT, Purpose.FINISH)  # only a later call shows whether they helped


class Results:
    """Takes each call once: as its TOOL_CALL, or as its TOOL_RESULT if the text comes later."""

    def __init__(self, limits: DetectSettings) -> None:
        self.content, self.futility = Content(), Futility()
        self._limits, self._seen = limits, SeenContent()
        self._began_at = 0.0
        self._calls_since_late_result = RECENT_CALLS
        self._was_fruitless = False
        # After a series has reached its limit, this many more calls must show that they are work.
        self._doubted_calls = 0

    def begin_task(self) -> None:
        self.content, self.futility, self._seen = Content(), Futility(), SeenContent()
        self._was_fruitless, self._doubted_calls = False, 0

    def begin_stretch(self, at: float) -> None:
        """The counts restart at a prompt or an action of ours, as those of `Repetition` do."""
        self.content, self.futility, self._began_at = Content(), self.futility.restarted(), at

    def add_call(self, call: Event) -> bool:
        """Returns whether the call may count as new work."""
        self._calls_since_late_result += 1
        if call.result_sketch is None and self._calls_since_late_result <= RECENT_CALLS:
            return not (self._doubted_calls and self._may_be_more_of_the_same(call))
        return self._add(call)

    def add_late_result(self, result: Event) -> bool:
        """Returns whether it shows that a call which was doubted is new work after all."""
        if self._calls_since_late_result > RECENT_CALLS:  # its call was counted without its text
            self.content, self.futility, self._seen = Content(), Futility(), SeenContent()
        self._calls_since_late_result = 0
        was_doubted = self._doubted_calls > 0
        return result.at >= self._began_at and self._add(result) and was_doubted

    def _add(self, call: Event) -> bool:
        is_doubted = self._doubted_calls > 0
        is_same = is_doubted and call.result_sketch is None and self._may_be_more_of_the_same(call)
        outcome = self._seen.add(call)
        self.content.add(call, outcome)
        fails_again = self.futility.add(call, outcome)
        is_fruitless = call.has_failed or outcome.found_nothing
        goes_on = self._was_fruitless and (outcome.found_nothing or (is_doubted and is_fruitless))
        self._was_fruitless = is_fruitless
        is_futile = fails_again or goes_on or outcome.reworded or is_same
        if is_doubted and not call.has_failed:
            is_futile |= call.purpose in _PROVE_NOTHING or outcome.known >= ALIKE
        if self.futility.has_reached(self._limits) or (is_doubted and (fails_again or goes_on)):
            self._doubted_calls = STANDS_FOR_CALLS
        elif is_doubted:
            self._doubted_calls = self._doubted_calls - 1 if is_futile else 0
        return not is_futile

    def _may_be_more_of_the_same(self, call: Event) -> bool:
        """Judges a call by its arguments alone."""
        is_unclear = call.has_failed or call.purpose in (*_PROVE_NOTHING, Purpose.SEARCH)
        return is_unclear or self._seen.has_alike(call)
