"""Lists an instance's runs for the Instance page, each sub-agent under its parent."""

from collections.abc import Iterator

from fleetward.api.views.context import Scope, ViewContext
from fleetward_core.client import Row
from fleetward_core.incident_kinds import STATE_OF_KIND
from fleetward_core.text import iso_time
from fleetward_core.views import parse
from fleetward_core.views.instance import RunRow
from fleetward_core.views.status import InstanceStatus
from fleetward_core.vocabulary import State, Verdict
from fleetward_store.journal import Journal
from fleetward_store.run_totals import COUNTS, add_up, merged

_RUNS_SHOWN = 200
_CONDITION = ("state", "waiting_for", "context_tokens", "context_share", "cost_per_hour")
_OVER: Row = {"state": State.FINISHED, "waiting_for": None}

_LATEST_RUNS = f"""
    WITH listed AS (  -- side calls count towards the run that was current
        SELECT *, if(depth IS NULL, root, run) AS listed_run FROM runs
    ), counted AS (
        SELECT listed_run AS run, {merged(*COUNTS)} FROM listed GROUP BY ALL
    )
    SELECT run, parent_run, depth, project, coalesce(prompt, assignment, job) AS task,
        {", ".join(f"counted.{name}" for name in COUNTS)},
        epoch(began_at) AS started_at, epoch(last_seen_at) AS last_seen_at
    FROM runs JOIN counted USING (run)
    WHERE depth IS NOT NULL AND root IN (
        SELECT root FROM runs WHERE depth IS NOT NULL GROUP BY root
        HAVING epoch(max(last_seen_at)) >= $since OR root = $main
        ORDER BY max(last_seen_at) DESC LIMIT {_RUNS_SHOWN}
    )
    ORDER BY began_at DESC, run
"""


def runs(context: ViewContext, scope: Scope, status: InstanceStatus) -> list[RunRow]:
    """The runs of the period, newest first. A run's totals include its sub-agents'."""
    database, name = context.queries.database, status.instance
    with database.snapshot(whole=()) as cursor:
        totals = add_up(cursor, "instance = $instance", {"instance": name}, lists_requests=True)
    children: dict[str | None, list[Row]] = {}
    rows = database.read(_LATEST_RUNS, runs=totals.runs, since=scope.since, main=status.run)
    for row in rows.to_pylist():
        children.setdefault(row["parent_run"], []).append(row)
    for row in sorted((r for own in children.values() for r in own), key=lambda r: -r["depth"]):
        for count in COUNTS:
            amounts = [each[count] for each in (row, *children.get(row["run"], ()))]
            known = [amount for amount in amounts if amount is not None]
            row[count] = sum(known) if known else None
    conditions = _conditions(context, status)

    def nested() -> Iterator[RunRow]:
        unlisted = children.get(None, [])[::-1]
        while unlisted:
            row = unlisted.pop()
            unlisted += children.get(row["run"], [])[::-1]
            times = {key: iso_time(row[key]) for key in ("started_at", "last_seen_at")}
            yield parse(RunRow, row | times | _OVER | conditions.get(row["run"], {}))

    return list(nested())


def _conditions(context: ViewContext, status: InstanceStatus) -> dict[str | None, Row]:
    """The state of each open run, and the figures that only an open run has."""
    found: dict[str | None, Row] = {status.run: {key: getattr(status, key) for key in _CONDITION}}
    for each in context.open_runs(status.instance):
        # A server's status has the wait and the spending of its other requests too.
        keys = ("waiting_for", "cost_per_hour") if each.run == status.run else _CONDITION
        found.setdefault(each.run, {}).update({key: getattr(each, key) for key in keys})
    incidents = Journal(context.queries.database).incidents(
        "WHERE instance = $instance AND closed_at IS NULL", instance=status.instance
    )
    for kind, state in reversed(STATE_OF_KIND.items()):  # so that the worst is set last
        for incident in incidents:
            is_other = incident.run not in (None, status.run)
            if incident.kind == kind and is_other and incident.verdict != Verdict.WRONG:
                found.setdefault(incident.run, {})["state"] = state
    return found
