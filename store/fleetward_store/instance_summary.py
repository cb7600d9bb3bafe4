"""Summarises each instance: its totals of calls, tokens and cost, and its last assessed state.

Events are only ever added, and are committed in the order of `seq`. So the totals are kept between
calls, and a call reads only the events that are new.
"""

import threading

import pyarrow as pa

from fleetward_core.events import EventKind, Origin, Phase
from fleetward_store.database import Cursor, Database

_IS_CALL = f"kind = '{EventKind.TOOL_CALL}'"
_IS_REPORTED = f"origin NOT IN ('{Origin.PANE}', '{Origin.SUPERVISOR}')"


def _when(condition: str, value: str) -> str:
    return f"CASE WHEN {condition} THEN {value} END"


# For each total: what one event gives to it, and how two such amounts become one.
_LATEST, _SUM = "arg_max({}, seq)", "sum({})::BIGINT"
_TOTALS = {
    "client": ("client", _LATEST),
    "host": ("host", _LATEST),
    "told_project": (_when(_IS_REPORTED, "project"), _LATEST),
    "folder": (_when(f"origin = '{Origin.PANE}'", "project"), _LATEST),
    "prompt": (_when(f"kind = '{EventKind.PROMPT}'", "detail"), _LATEST),
    "word": (_when(f"kind IN ('{EventKind.CHECKPOINT}', '{EventKind.STATUS}')", "detail"), _LATEST),
    "job": ("coalesce(task_type, role)", _LATEST),
    # A pane alone cannot count calls, so without telemetry they are unknown.
    "reports": (_IS_REPORTED, "bool_or({})"),
    "imported": (f"origin = '{Origin.IMPORT}'", "bool_and({})"),
    "tool_calls": (f"({_IS_CALL})::INTEGER", _SUM),
    "tool_failures": (f"({_IS_CALL} AND ok IS FALSE)::INTEGER", _SUM),
    "input_tokens": ("input_tokens", _SUM),
    "output_tokens": ("output_tokens", _SUM),
    "cost_usd": ("cost_usd", "sum({})"),
    "first_seen_at": ("received_at", "min({})"),
    "last_seen_at": (_when(f"origin <> '{Origin.SUPERVISOR}'", "received_at"), "max({})"),
    "occurred_at": ("occurred_at", "max({})"),
    "ended_at": (_when(f"phase = '{Phase.ENDED}'", "occurred_at"), "max({})"),
    "seq": ("seq", "max({})"),
}
_AMOUNTS = ", ".join(f"{amount} AS {name}" for name, (amount, _) in _TOTALS.items())
_MERGED = ", ".join(f"{merge.format(name)} AS {name}" for name, (_, merge) in _TOTALS.items())

_WITH_STATE = """
    WITH by_state AS (
        SELECT instance, min(started_at) AS first_at, max(started_at) AS last_at,
            max(ended_at) AS left_at
        FROM states GROUP BY instance, state
    ), current_state AS (  -- the present state began when the one before it was last left
        SELECT instance, max(last_at) AS started_at,
            coalesce(max(left_at, 2)[2], min(first_at)) AS since
        FROM by_state GROUP BY instance
    ), latest AS MATERIALIZED (
        FROM states JOIN current_state USING (instance, started_at)
    )
    SELECT
        instance, client, host, coalesce(told_project, folder) AS project,
        coalesce(prompt, word, job) AS task, reports, imported, tool_calls, tool_failures,
        input_tokens, output_tokens, cost_usd, epoch(first_seen_at) AS first_seen_at,
        epoch(last_seen_at) AS last_seen_at, totals.ended_at = occurred_at AS ended,
        state, activity, score, busy_ratio, drivers, epoch(latest.ended_at) AS assessed_at,
        epoch(since) AS state_since
    FROM totals LEFT JOIN latest USING (instance)
    WHERE last_seen_at IS NOT NULL  -- leaves out board tasks, which have only our own events
    ORDER BY instance
"""


class InstanceSummary:
    """Caches the totals of one store. Threads can share it."""

    def __init__(self) -> None:
        self._totals: pa.Table | None = None
        self._counted_to = 0
        self._lock = threading.Lock()

    def take(self, database: Database) -> pa.Table:
        """Returns one row for each instance, with its totals and its latest state."""
        totals = self.catch_up(database)
        with database.snapshot(whole=["states"]) as cursor:
            cursor.register("totals", totals)
            return cursor.sql(_WITH_STATE).to_arrow_table()

    def catch_up(self, database: Database) -> pa.Table:
        """Adds the new events to the totals, and returns the totals."""
        with self._lock, database.cursor() as cursor:
            return self._with_new_events(cursor)

    def outline(self) -> dict[str, object]:
        """Returns the instance count, projects and hosts as of the last `catch_up`."""
        if (totals := self._totals) is None:
            return {"known": 0, "project": [], "host": []}
        reported, folders, hosts = (
            totals[c].to_pylist() for c in ("told_project", "folder", "host")
        )
        projects = (project or folder for project, folder in zip(reported, folders, strict=True))
        return {
            "known": len(totals),
            "project": sorted(set(filter(None, projects))),
            "host": sorted(set(filter(None, hosts))),
        }

    def _with_new_events(self, cursor: Cursor) -> pa.Table:
        rows = f"SELECT instance, {_AMOUNTS} FROM events WHERE seq > {self._counted_to}"
        if self._totals is not None:
            cursor.register("earlier", self._totals)
            rows += " UNION ALL BY NAME FROM earlier"
        totals = cursor.sql(f"SELECT instance, {_MERGED} FROM ({rows}) GROUP BY instance")
        self._totals = totals.to_arrow_table()
        self._counted_to = max(self._totals["seq"].to_pylist(), default=0)
        return self._totals
