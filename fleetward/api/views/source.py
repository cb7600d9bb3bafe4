"""What every view is made from, and the choices that narrow it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from fleetward.api.queries import Queries
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home

if TYPE_CHECKING:
    from fleetward.api.views.live import LiveState
    from fleetward_models.forests.model import Model


@dataclass(frozen=True)
class ViewContext:
    home: Home
    queries: Queries
    model: "Callable[[], Model]"
    live: "LiveState | None" = None  # None when the store is read with no daemon

    def rows(self, sql: str, **parameters: object) -> list[Row]:
        return list(self.queries.database.read(sql, **parameters).to_pylist())


@dataclass(frozen=True)
class Scope:
    now: float
    since: float = 0.0
    project: str | None = None
    host: str | None = None
    subject: str = ""  # the instance or incident that a page is about

    @classmethod
    def of(cls, choices: Mapping[str, str], now: float) -> Self:
        try:
            last_s = float(choices.get("last_s", math.inf))
        except ValueError:
            last_s = math.nan
        if not last_s > 0:
            raise FleetwardError("last_s must be a number of seconds above 0")
        project, host = choices.get("project"), choices.get("host")
        return cls(now, max(now - last_s, 0.0), project, host, choices.get("subject", ""))

    @property
    def is_everywhere(self) -> bool:
        return self.project is None and self.host is None

    def covers(self, instance: Row) -> bool:
        return self.project in (None, instance["project"]) and self.host in (None, instance["host"])

    def names(self, instances: list[Row]) -> list[str] | None:
        """None stands for all, so that incidents of the fleet or of a service are included."""
        return None if self.is_everywhere else [r["instance"] for r in instances if self.covers(r)]


# For SQL that is given `Scope.names` as $names, and `Scope.since` as $since.
AMONG_NAMES = "($names::VARCHAR[] IS NULL OR instance IN (SELECT unnest($names::VARCHAR[])))"
SINCE = "to_timestamp($since)"
