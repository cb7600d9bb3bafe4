"""Records monitoring gaps: the times when the daemon was failing, suspended or not running.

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
_MAX_GAPS = 500


@dataclass
class Gap:
    """A period in which the daemon could not monitor the fleet."""

    started_at: float
    cause: str
    ended_at: float | None = None  # None while it lasts


@dataclass
class GapLog:
    """The recent gaps, as saved in the home folder."""

    gaps: list[Gap] = field(default_factory=list)
    alive_at: float = 0.0  # when the daemon last saved this log
    cause_of_end: str = NO_RECORD  # the next gap's cause, if this is the last save

    @classmethod
    def load(cls, home: Home) -> "GapLog":
        """Loads the log, and adds an open gap that starts when the last daemon ended."""
        try:
            log = _FORMAT.validate_json(home.gaps.read_bytes())
        except FileNotFoundError:
            log = cls()
        except (OSError, ValidationError):
            log = cls(cause_of_end=f"the record of earlier gaps, {home.gaps.name}, was unreadable")
        return log._with_downtime()

    def _with_downtime(self) -> Self:
        for gap in self.gaps:
            gap.ended_at = gap.ended_at or self.alive_at
        self.add(Gap(self.alive_at, self.cause_of_end))
        return self

    def add(self, gap: Gap) -> None:
        gaps = [*self.gaps, gap]  # a new list, as other threads read the old one
        if len(gaps) > _MAX_GAPS:
            one, other, *_ = (each for each in gaps if each.ended_at)
            start = min(one.started_at, other.started_at)
            merged = Gap(start, _MERGED, max(one.ended_at or 0, other.ended_at or 0))
            gaps = [merged, *(each for each in gaps if each is not one and each is not other)]
        self.gaps = gaps

    def save(self, home: Home, now: float, cause_of_end: str) -> None:
        """Writes the log atomically. May raise OSError."""
        draft = home.gaps.with_suffix(".draft")
        draft.write_bytes(_FORMAT.dump_json(replace(self, alive_at=now, cause_of_end=cause_of_end)))
        draft.replace(home.gaps)

    def rows(self, since: float, now: float) -> list[Row]:
        """Returns the gaps after `since`, oldest first. An unknown start is shown as `since`."""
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
