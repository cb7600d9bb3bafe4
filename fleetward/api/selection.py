"""Selects the events, incidents, decisions and states of some instances, or of one project."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Self

import pyarrow as pa

from fleetward_store.run_totals import IS_REQUEST, RUN, TOLD_PROJECT

# For SQL that is given a list of instances, or None for all, as $names.
AMONG_NAMES = "($names::VARCHAR[] IS NULL OR instance IN (SELECT unnest($names::VARCHAR[])))"

_PERIODS = pa.schema(
    {"owner": pa.string(), "placed_in": pa.string(), "since": pa.float64(), "until": pa.float64()}
)
_TIME_OF = {
    "events": "epoch(occurred_at)",
    "incidents": "epoch(detected_at)",
    "decisions": "epoch(created_at)",
    "states": "epoch(ended_at)",
}
# Requests have no row in `runs`.
_PROJECTS_OF_RUNS = f"""
    SELECT instance AS owner, run AS placed_run, coalesce(project, '') AS placed_in FROM runs
    WHERE instance IN (SELECT owner FROM periods)
    UNION ALL
    SELECT instance, {RUN}, arg_max(project, seq) FROM events
    WHERE instance IN (SELECT owner FROM periods) AND {IS_REQUEST} AND {TOLD_PROJECT} IS NOT NULL
    GROUP BY ALL
"""


@dataclass(frozen=True)
class ProjectPeriod:
    """The time from which an instance worked in a project, until its next period."""

    project: str | None
    since: float


@dataclass(frozen=True)
class Selection:
    """With no names, it selects everything, including the incidents of the fleet and services."""

    names: list[str] | None = None
    _by_project: dict[str, object] = field(default_factory=dict)

    @classmethod
    def of_project(
        cls,
        names: list[str],
        project: str,
        runs: pa.Table,
        shared: Mapping[str, Sequence[ProjectPeriod]],
    ) -> Self:
        """`shared` has the periods of those instances that have also worked in other projects."""
        rows = [
            {
                "owner": name,
                "placed_in": period.project or "",
                "since": period.since if number else -inf,
                "until": periods[number + 1].since if number + 1 < len(periods) else inf,
            }
            for name, periods in shared.items()
            for number, period in enumerate(periods)
        ]
        tables = {"runs": runs, "periods": pa.Table.from_pylist(rows, _PERIODS)}
        return cls(names, {"project": project, **tables} if rows else {})

    @property
    def parameters(self) -> dict[str, object]:
        """For a query that uses `rows`."""
        return {} if self.names is None else {"names": self.names, **self._by_project}

    def rows(self, table: str) -> str:
        """SQL for the table's selected rows. One that names no run goes by its time."""
        if self.names is None:
            return table
        if not self._by_project:
            return f"(FROM {table} WHERE {AMONG_NAMES})"
        run, told = (RUN, TOLD_PROJECT) if table == "events" else ("run", "NULL")
        return f"""(
            SELECT {table}.* FROM {table}
            LEFT JOIN ({_PROJECTS_OF_RUNS}) AS own ON own.owner = instance AND placed_run = {run}
            LEFT JOIN periods ON periods.owner = instance
                AND {_TIME_OF[table]} >= since AND {_TIME_OF[table]} < until
            WHERE {AMONG_NAMES}
                AND coalesce({told}, own.placed_in, periods.placed_in, $project) = $project
        )"""

    def condition(self, table: str) -> str:
        """`rows` as a condition, for a table that has ids."""
        return "true" if self.names is None else f"id IN (SELECT id FROM {self.rows(table)})"
