"""How much of what a run's latest calls brought back is new, judged by their sketches."""

from array import array
from collections import deque
from dataclasses import dataclass, field

from fleetward_analytics.state.event import Event
from fleetward_core.events import Purpose
from fleetward_core.repetition import RECENT_CALLS
from fleetward_core.sketch import SIZE, likeness, pieces_of

ALIKE = 0.5  # two calls share this much of their words, or a result has this much that is known

_REMEMBERED_RESULTS = 32
_REMEMBERED_CALLS = 10
_HASH_SIZE = 8
_WINDOW = (1 << RECENT_CALLS) - 1
_FEWEST_PIECES = 4  # a shorter result, such as "OK", says too little to be compared
_ASK = Purpose.ASK


@dataclass(slots=True)
class Outcome:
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
        self._shapes = b""  # their hashes, since bytes are quick to search

    def add(self, call: Event) -> Outcome:
        pieces = pieces_of(call.result_sketch)
        shapes = hash((call.call_shape, call.result_shape)).to_bytes(_HASH_SIZE, signed=True)
        if is_long := len(pieces) >= _FEWEST_PIECES:
            known = sum(map(self._pieces.__contains__, pieces)) / len(pieces)
            self._pieces = (self._pieces + pieces)[-_REMEMBERED_RESULTS * SIZE :]
        else:
            known = float(
                shapes in self._shapes and None not in (call.call_shape, call.result_shape)
            )
        reworded = known >= ALIKE and call.purpose == _ASK and self.has_alike(call)
        self._shapes = (self._shapes + shapes)[-_REMEMBERED_RESULTS * _HASH_SIZE :]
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
    _known: "array[float]" = field(default_factory=lambda: array("d"))
    _reworded: int = 0  # this and the next have a bit for each recent call
    _not_found: int = 0

    def add(self, call: Event, outcome: Outcome) -> None:
        # An edit is meant to change something, and a wait to pass time. Neither is for its result.
        if call.deliberate_wait or call.has_edited:
            outcome = _EXCUSED
        self._known.append(outcome.known)
        del self._known[:-RECENT_CALLS]
        self._reworded = (self._reworded << 1 | outcome.reworded) & _WINDOW
        self._not_found = (self._not_found << 1 | outcome.found_nothing) & _WINDOW
        self.known_share = sum(self._known) / RECENT_CALLS
        self.reworded_share = self._reworded.bit_count() / RECENT_CALLS
        self.not_found_share = self._not_found.bit_count() / RECENT_CALLS
        is_useful = outcome.known < ALIKE and not outcome.found_nothing
        self.useful_calls = self.useful_calls + 1 if is_useful else 0
