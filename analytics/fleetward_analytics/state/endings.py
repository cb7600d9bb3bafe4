"""How a run's turns have ended: on an error, with the same answer again, or in a compaction."""

from dataclasses import dataclass

from fleetward_analytics.state.event import Event
from fleetward_core.events import EventKind, Phase
from fleetward_core.sketch import likeness, pieces_of

# A hook or an orchestrator replies at once, while a schedule waits for its time.
SENT_BACK_WITHIN_S = 30
AT_TURN_EDGES = frozenset(
    {
        EventKind.PROMPT,
        EventKind.NUDGE,
        EventKind.DELIVERY,
        EventKind.CONTINUED,
        EventKind.COMPACTION,
        EventKind.TURN_ENDED,
    }
)

_ALIKE = 0.7  # the share of their words that two answers have in common
_SAME_COMPACTION_S = 5  # two sources can report one compaction
_TURN_ENDED, _COMPACTION = EventKind.TURN_ENDED, EventKind.COMPACTION
_CONTINUED, _DELIVERY = EventKind.CONTINUED, EventKind.DELIVERY


@dataclass(slots=True)
class Endings:
    """The counts restart at new work, at a person's prompt and at an action of ours."""

    error_at: float | None = None  # of the error that ended its last turn
    told_error: str | None = None
    told_status: int | None = None
    same_answers: int = 0
    same_answers_since: float | None = None
    answered_at: float = 0.0
    compactions: int = 0
    compactions_since: float | None = None
    compacted_at: float = 0.0
    _went_on_at: float = 0.0
    _answer: Event | None = None
    _was_sent_back: bool = False

    def add(self, event: Event) -> None:
        """Takes the events that are new work, an answer, or in `AT_TURN_EDGES`."""
        kind = event.kind
        if kind == _TURN_ENDED:
            self._note_ending(event)
            return
        if kind == _COMPACTION:
            self._note_compaction(event)
        elif kind == _CONTINUED:
            # A notice of a finished job is news, even if the agent has nothing to add.
            self._was_sent_back = not event.ok and event.at - self.answered_at < SENT_BACK_WITHIN_S
        elif not event.is_answer:
            self.same_answers = self.compactions = 0
        if kind != _DELIVERY and event.ok is not False and event.at > self._went_on_at:
            self._went_on_at = event.at
        if self.error_at and self._went_on_at > self.error_at:
            self.error_at = self.told_error = self.told_status = None

    def _note_ending(self, event: Event) -> None:
        # A second source can report the error after the next turn has begun.
        if event.ok is False and event.phase == Phase.PROMPT and event.at >= self._went_on_at:
            self.error_at, self.told_error = event.at, event.detail or self.told_error
            self.told_status = event.status_code or self.told_status
        if event.result_shape is None:
            return
        is_same = self.same_answers and self._answer and _are_alike(event, self._answer)
        if is_same and self._was_sent_back:
            self.same_answers += 1
        elif not is_same or event.at - self.answered_at > 1:  # else a second source's report
            self.same_answers, self.same_answers_since = 1, event.at
        self._answer, self.answered_at, self._was_sent_back = event, event.at, False

    def _note_compaction(self, event: Event) -> None:
        if event.at - self.compacted_at > _SAME_COMPACTION_S:
            self.compactions_since = self.compactions_since if self.compactions else event.at
            self.compactions, self.compacted_at = self.compactions + 1, event.at


def _are_alike(one: Event, other: Event) -> bool:
    pieces = pieces_of(one.call_sketch), pieces_of(other.call_sketch)
    return one.result_shape == other.result_shape or likeness(*pieces) >= _ALIKE
