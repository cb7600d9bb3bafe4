"""The times when the daemon was failing, suspended or not running.

They are kept in a file beside the store, since a failing store is one of the things to record.
"""

from dataclasses import dataclass, field, replace
from typing import Self

from pydantic import TypeAdapter, ValidationError

from fleetward_core.client import Row
from fleetward_core.home import Home
from fleetward_core.text import iso_time

NO_RECORD = "no daemon is on record before this"
STOPPED = "the daemon was stopped"
KILLED = "the daemon was down: it was killed, it crashed, or it could not record its stop"
SUSPENDED = "the daemon was suspended, or the machine was asleep"

_MERGED = "several older gaps, with watched time between them"
_MOST_KEPT = 500


@dataclass
class Gap:
    started_at: float
    cause: str
    ended_at: float | None = None  # None while it lasts


@dataclass
class GapLog:
    gaps: list[Gap] = field(default_factory=list)
    alive_at: float = 0.0  # nothing is known of the time after this
    cause_of_end: str = NO_RECORD  # if the daemon writes no more

    @classmethod
    def load(cls, home: Home) -> "GapLog":
        """As the last daemon left it, with a last gap that is open from when that one ended."""
        try:
            log = _FORMAT.validate_json(home.gaps.read_bytes())
        except FileNotFoundError:
            log = cls()
        except (OSError, ValidationError):
            log = cls(cause_of_end=f"the record of earlier gaps, {home.gaps.name}, was unreadable")
        return log._after_its_end()

    def _after_its_end(self) -> Self:
        for gap in self.gaps:
            gap.ended_at = gap.ended_at or self.alive_at
        self.add(Gap(self.alive_at, self.cause_of_end))
        return self

    def add(self, gap: Gap) -> None:
        gaps = [*self.gaps, gap]  # a new list, as other threads read the old one
        if len(gaps) > _MOST_KEPT:
            one, other, *_ = (each for each in gaps if each.ended_at)
            start = min(one.started_at, other.started_at)
            merged = Gap(start, _MERGED, max(one.ended_at or 0, other.ended_at or 0))
            gaps = [merged, *(each for each in gaps if each is not one and each is not other)]
        self.gaps = gaps

    def save(self, home: Home, now: float, cause_of_end: str) -> None:
        """Raises OSError, and then leaves the earlier file whole."""
        draft = home.gaps.with_suffix(".draft")
        draft.write_bytes(_FORMAT.dump_json(replace(self, alive_at=now, cause_of_end=cause_of_end)))
        draft.replace(home.gaps)

    def rows(self, since: float, now: float) -> list[Row]:
        """Those that overlap the period, oldest first. One with no known start starts with it."""
        return [
            {
                "started_at": iso_time(gap.started_at or since),
                "ended_at": iso_time(gap.ended_at),
                "length_s": round(max((gap.ended_at or now) - (gap.started_at or since), 0), 3),
                "cause": gap.cause,
            }
            for gap in sorted(self.gaps, key=lambda gap: gap.started_at)
            if gap.ended_at is None or gap.ended_at > since
        ]


_FORMAT = TypeAdapter(GapLog)
