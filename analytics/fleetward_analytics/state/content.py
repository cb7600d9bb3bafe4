"""How much of what a run's latest calls brought back is new, judged by their sketches."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetward_analytics.state.event import Event
from fleetward_core.events import Purpose
from fleetward_core.repetition import RECENT_CALLS
from fleetward_core.sketch import SIZE, likeness, pieces_of

ALIKE = 0.5  # two calls share this much of their words, or a result has this much that is known

_REMEMBERED_RESULTS = 32
_REMEMBERED_CALLS = 10
_FEWEST_PIECES = 4  # a shorter result, such as "OK", says too little to be compared


class Outcome(NamedTuple):
    """What one call brought back."""

    known: float  # the share of its result that recent results held too
    reworded: bool  # it repeats an instruction in other words, and most of the answer is known
    found_nothing: bool
    is_news: bool  # the result is long enough to judge, and most of it is new


_EXCUSED = Outcome(0.0, False, False, False)


class SeenContent:
    """Remembers the sketches of one task's latest calls."""

    __slots__ = ("_calls", "_pieces", "_shapes")

    def __init__(self) -> None:
        self._pieces = ""
        self._calls: deque[str | None] = deque(maxlen=_REMEMBERED_CALLS)
        self._shapes: deque[tuple[int | None, int | None]] = deque(maxlen=_REMEMBERED_RESULTS)

    def add(self, call: Event) -> Outcome:
        pieces, shapes = pieces_of(call.result_sketch), (call.call_shape, call.result_shape)
        if is_long := len(pieces) >= _FEWEST_PIECES:
            known = sum(map(self._pieces.__contains__, pieces)) / len(pieces)
            self._pieces = (self._pieces + pieces)[-_REMEMBERED_RESULTS * SIZE :]
        else:
            known = float(None not in shapes and shapes in self._shapes)
        reworded = known >= ALIKE and call.purpose == Purpose.ASK and self.has_alike(call)
        self._shapes.append(shapes)
        self._calls.append(call.call_sketch)
        return Outcome(known, reworded, bool(call.found_nothing), is_long and known < ALIKE)

    def has_alike(self, call: Event) -> bool:
        return any(are_alike(call.call_sketch, earlier) for earlier in self._calls)


def are_alike(sketch: str | None, other: str | None) -> bool:
    return likeness(pieces_of(sketch), pieces_of(other)) >= ALIKE


@dataclass(slots=True)
class Content:
    """The shares of one stretch. Each is divided by a full window, so it starts at 0."""

    known_share: float = 0.0
    reworded_share: float = 0.0
    not_found_share: float = 0.0
    useful_calls: int = 0  # the latest calls in a row that found something, mostly new
    _recent: deque[Outcome] = field(default_factory=lambda: deque(maxlen=RECENT_CALLS))

    def add(self, call: Event, outcome: Outcome) -> None:
        # An edit is meant to change something, and a wait to pass time. Neither is for its result.
        if call.deliberate_wait or call.has_edited:
            outcome = _EXCUSED
        self._recent.append(outcome)
        known, reworded, not_found, _ = map(sum, zip(*self._recent, strict=True))
        self.known_share = known / RECENT_CALLS
        self.reworded_share = reworded / RECENT_CALLS
        self.not_found_share = not_found / RECENT_CALLS
        is_useful = outcome.known < ALIKE and not outcome.found_nothing
        self.useful_calls = self.useful_calls + 1 if is_useful else 0
