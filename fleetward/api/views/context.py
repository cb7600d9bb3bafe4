"""The inputs of every view: where its data comes from, and the filters that narrow it."""

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fleetward.api.queries import InstanceRecord, Queries
from fleetward.api.selection import Selection
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting.phrases import name_of
from fleetward_core.home import Home
from fleetward_core.incidents import Assessment
from fleetward_core.vocabulary import Activity

if TYPE_CHECKING:
    from fleetward.api.views.live import LiveState
    from fleetward_models.forests.model import Model

_Row = TypeVar("_Row")


@dataclass(frozen=True)
class ViewContext:
    """The store, the model in use and the running daemon, from which views are built."""

    home: Home
    queries: Queries
    model: "Callable[[], Model]"
    live: "LiveState | None" = None  # None when the store is read with no daemon

    def rows(self, shape: type[_Row], sql: str, **parameters: object) -> list[_Row]:
        """Runs a query whose columns are the fields of the dataclass `shape`."""
        return [shape(**row) for row in self.queries.database.read(sql, **parameters).to_pylist()]

    @staticmethod
    def names(known: list[InstanceRecord], among: Container[str]) -> dict[str, str]:
        """Instances' names for people."""
        return {record.instance: name_of(record) for record in known if record.instance in among}

    def open_runs(self, instance: str) -> list[Assessment]:
        """The instance's main run and its other open runs, as at the last tick."""
        assessments = self.live.assessments() if self.live else ()
        main = next((each for each in assessments if each.instance == instance), None)
        if main is None:
            return []
        return [main, *(each for each in main.others if each.activity != Activity.EXITED)]

    def selection(self, scope: "Scope", known: list[InstanceRecord] | None = None) -> Selection:
        return self.queries.selection(scope.project, scope.host, known)


@dataclass(frozen=True)
class Scope:
    """The period, project, host and subject that a view was requested for."""

    now: float
    since: float = 0.0
    project: str | None = None
    host: str | None = None
    subject: str = ""  # the instance or incident that a page is about
    zone: ZoneInfo | None = None  # the viewer's, if it is not this host's
    # For a conversation: the incident to show, and where its page starts or ends.
    incident: int | None = None
    start: int | None = None
    end: int | None = None

    @classmethod
    def of(cls, choices: Mapping[str, str], now: float) -> Self:
        try:
            last_s = float(choices.get("last_s", math.inf))
        except ValueError:
            last_s = math.nan
        if not last_s > 0:
            raise FleetwardError("last_s must be a number of seconds above 0")
        project, host = choices.get("project"), choices.get("host")
        try:
            zone = ZoneInfo(choices["zone"]) if "zone" in choices else None
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise FleetwardError("zone must be a time zone, such as Europe/Paris") from None
        numbers = [_whole_number(choices, name) for name in ("incident", "start", "end")]
        return cls(
            now, max(now - last_s, 0.0), project, host, choices.get("subject", ""), zone, *numbers
        )

    def covers(self, instance: InstanceRecord) -> bool:
        """The record must have been read for this scope's project."""
        return self.project in (None, instance.project) and self.host in (None, instance.host)


def _whole_number(choices: Mapping[str, str], name: str) -> int | None:
    if (given := choices.get(name)) and not (given.isdecimal() and len(given) < 18):
        raise FleetwardError(f"{name} must be a whole number")
    return int(given) if given else None


SINCE = "to_timestamp($since)"  # for SQL that is given `Scope.since` as $since
