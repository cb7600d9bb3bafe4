"""Each instance's totals, and its condition when it was last assessed.

Events are only ever added, and are committed in the order of `seq`. So the totals are kept between
calls, and a call reads only the events that are new.
"""

import threading

import pyarrow as pa
import pyarrow.compute as pc

from fleetward_core.events import EventKind, Origin, Phase
from fleetward_store.database import Cursor, Database

_IS_CALL = f"kind = '{EventKind.TOOL_CALL}'"
_IS_TOLD = f"origin NOT IN ('{Origin.PANE}', '{Origin.SUPERVISOR}')"


def _when(condition: str, value: str) -> str:
    return f"CASE WHEN {condition} THEN {value} END"


# For each total: what one event gives to it, and how two such amounts become one.
_LATEST, _SUM = "arg_max({}, seq)", "sum({})::BIGINT"
_TOTALS = {
    "client": ("client", _LATEST),
    "host": ("host", _LATEST),
    "told_project": (_when(_IS_TOLD, "project"), _LATEST),
    "folder": (_when(f"origin = '{Origin.PANE}'", "project"), _LATEST),
    "prompt": (_when(f"kind = '{EventKind.PROMPT}'", "detail"), _LATEST),
    "word": (_when(f"kind IN ('{EventKind.CHECKPOINT}', '{EventKind.STATUS}')", "detail"), _LATEST),
    "job": ("coalesce(task_type, role)", _LATEST),
    # A pane alone cannot count calls, so without telemetry they are unknown.
    "reports": (_IS_TOLD, "bool_or({})"),
    "imported": (f"origin = '{Origin.IMPORT}'", "bool_and({})"),
    "tool_calls": (f"({_IS_CALL})::INTEGER", _SUM),
    "tool_failures": (f"({_IS_CALL} AND ok IS FALSE)::INTEGER", _SUM),
    "input_tokens": ("input_tokens", _SUM),
    "output_tokens": ("output_tokens", _SUM),
    "cost_usd": ("cost_usd", "sum({})"),
    "first_seen_at": ("epoch(received_at)", "min({})"),
    "last_seen_at": (_when(f"origin <> '{Origin.SUPERVISOR}'", "epoch(received_at)"), "max({})"),
    "occurred_at": ("occurred_at", "max({})"),
    "ended_at": (_when(f"phase = '{Phase.ENDED}'", "occurred_at"), "max({})"),
    "seq": ("seq", "max({})"),
}
_AMOUNTS = ", ".join(f"{amount} AS {name}" for name, (amount, _) in _TOTALS.items())
_MERGED = ", ".join(f"{merge.format(name)} AS {name}" for name, (_, merge) in _TOTALS.items())

_WITH_CONDITION = """
    WITH spells AS (
        SELECT instance, min(started_at) AS first_at, max(started_at) AS last_at
        FROM states GROUP BY instance
    ), latest AS MATERIALIZED (
        SELECT states.*, first_at FROM states JOIN spells USING (instance)
        WHERE started_at = last_at
    ), changes AS (
        SELECT instance, max(states.ended_at) AS changed_at
        FROM states JOIN latest USING (instance) WHERE states.state <> latest.state
        GROUP BY instance
    )
    SELECT
        instance, client, host, coalesce(told_project, folder) AS project,
        coalesce(prompt, word, job) AS task, reports, imported, tool_calls, tool_failures,
        input_tokens, output_tokens, cost_usd, first_seen_at, last_seen_at,
        totals.ended_at = occurred_at AS ended,
        state, activity, score, busy_ratio, drivers, epoch(latest.ended_at) AS assessed_at,
        epoch(coalesce(changed_at, first_at)) AS state_since
    FROM totals LEFT JOIN latest USING (instance) LEFT JOIN changes USING (instance)
    WHERE last_seen_at IS NOT NULL  -- a task has only events of ours, and is no instance
    ORDER BY instance
"""


class Census:
    """For one store, and any number of threads."""

    def __init__(self) -> None:
        self._totals: pa.Table | None = None
        self._counted_to = 0
        self._lock = threading.Lock()

    def take(self, database: Database) -> pa.Table:
        totals = self.catch_up(database)
        with database.cursor() as cursor:
            cursor.register("totals", totals)
            return cursor.sql(_WITH_CONDITION).to_arrow_table()

    def catch_up(self, database: Database) -> pa.Table:
        with self._lock, database.cursor() as cursor:
            return self._with_new_events(cursor)

    def outline(self) -> dict[str, object]:
        """How many instances, and which projects and hosts, as at the last count."""
        if (totals := self._totals) is None:
            return {"known": 0, "project": [], "host": []}
        places = {
            "project": pc.coalesce(totals["told_project"], totals["folder"]),
            "host": totals["host"],
        }
        named = {key: sorted(of.drop_null().unique().to_pylist()) for key, of in places.items()}
        return {"known": len(totals), **named}

    def _with_new_events(self, cursor: Cursor) -> pa.Table:
        rows = f"SELECT instance, {_AMOUNTS} FROM events WHERE seq > {self._counted_to}"
        if self._totals is not None:
            cursor.register("earlier", self._totals)
            rows += " UNION ALL BY NAME FROM earlier"
        totals = cursor.sql(f"SELECT instance, {_MERGED} FROM ({rows}) GROUP BY instance")
        self._totals = totals.to_arrow_table()
        self._counted_to = max(self._totals["seq"].to_pylist(), default=0)
        return self._totals
