"""The fleet at a glance."""

from fleetward.api.views.source import AMONG_NAMES, SINCE, Scope, ViewContext
from fleetward.api.views.status_bar import needs_you
from fleetward.api.views.timeline import timeline
from fleetward_core.client import Row
from fleetward_core.formatting.state_symbols import STATE_MARKS

_INSTANCES_SHOWN = 2000
_INCIDENTS_SHOWN = 200
_LANES = 20
_RANKS = {state: rank for rank, state in enumerate(STATE_MARKS)}


def fleet(source: ViewContext, scope: Scope) -> Row:
    known = source.queries.instances()
    names, rows = scope.names(known), listed(source, scope, known)
    trends = source.live.trends if source.live else {}
    by_name = {row["instance"]: row for row in known}
    return {
        "needs_you": needs_you(source),
        "problems": source.live.about()["problems"] if source.live else [],
        "known": len(known),
        "matching": len(rows),
        "instances": [
            row | {"trend": list(trends.get(row["instance"], ()))}
            for row in rows[:_INSTANCES_SHOWN]
        ],
        "timeline": timeline(source, scope, [by_name[row["instance"]] for row in rows[:_LANES]]),
        "incidents": incidents(source, scope, names),
        "incident_counts": incident_counts(source, scope, names),
        "spending": spending(source, scope, names),
    }


def listed(source: ViewContext, scope: Scope, known: list[Row]) -> list[Row]:
    """Status rows of those that are open or were heard from in the period, the worst first."""
    chosen = [
        row
        for row in known
        if scope.covers(row) and (row["is_open"] or (row["last_seen_at"] or 0) >= scope.since)
    ]
    chosen.sort(key=lambda row: 0 if row["is_open"] else -(row["last_seen_at"] or 0))
    rows = [source.queries.status_row(row) | {"is_open": row["is_open"]} for row in chosen]
    return sorted(rows, key=lambda row: (not row["is_open"], row["is_open"] * _RANKS[row["state"]]))


IN_PERIOD = f"(closed_at IS NULL OR closed_at >= {SINCE}) AND {AMONG_NAMES}"


def incidents(source: ViewContext, scope: Scope, names: list[str] | None) -> list[Row]:
    """Open ones first, and then the newest."""
    rows = source.queries.incidents_where(
        f"{IN_PERIOD} ORDER BY closed_at IS NOT NULL, detected_at DESC LIMIT {_INCIDENTS_SHOWN}",
        since=scope.since,
        names=names,
    )
    rows.sort(key=lambda row: (row["closed_at"] is None, row["detected_at"]), reverse=True)
    return rows


def incident_counts(source: ViewContext, scope: Scope, names: list[str] | None) -> list[Row]:
    return source.rows(
        f"""SELECT kind, CASE WHEN outcome IS NULL THEN 'open' WHEN verdict = 'wrong'
                THEN 'dismissed' ELSE outcome END AS outcome, count(*) AS count
            FROM incidents WHERE {IN_PERIOD} GROUP BY ALL ORDER BY count DESC, kind, outcome""",
        since=scope.since,
        names=names,
    )


def spending(source: ViewContext, scope: Scope, names: list[str] | None) -> Row:
    """Within the period, unlike an instance's totals. A call of no known price adds no cost."""
    [own] = source.rows(
        f"""SELECT sum(cost_usd) AS cost_usd, sum(input_tokens)::BIGINT AS input_tokens,
                sum(output_tokens)::BIGINT AS output_tokens,
                coalesce(bool_or(cost_estimated), false) AS is_estimated,
                count(*) FILTER (cost_usd IS NULL AND output_tokens > 0) AS unpriced_calls
            FROM events WHERE received_at >= {SINCE} {"" if names is None else "AND " + AMONG_NAMES}
        """,
        since=scope.since,
        **({} if names is None else {"names": names}),
    )
    others = {row["instance"] for row in source.queries.elsewhere()}  # their events stay with them
    return own | {"is_of_this_host_alone": bool(others if names is None else others & set(names))}
