"""Builds the view of costs: runs ranked by their waste, and cost by day, project and model."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, tzinfo

import pyarrow as pa

from fleetward.api.selection import AMONG_NAMES, Selection
from fleetward.api.views.context import SINCE, Scope, ViewContext
from fleetward.api.views.fleet import spending
from fleetward_collector.importing.history import history_on_disk
from fleetward_core.client import Row
from fleetward_core.formatting.state_symbols import TROUBLED
from fleetward_core.incident_kinds import STATE_OF_KIND
from fleetward_core.text import iso_time
from fleetward_core.views import parse
from fleetward_core.views.costs import CostShare, CostsView, HistoryView, Waste, WastefulRun
from fleetward_core.vocabulary import MID_TURN, State, Verdict
from fleetward_store.run_totals import RUN, TOLD_PROJECT

_RUNS_SHOWN = 100
_SLOT_S = 900  # every time zone's day begins on a quarter of an hour
# An agent that waits for a person has not gone wrong.
_WASTEFUL = [
    k.value for k, state in STATE_OF_KIND.items() if state in {*TROUBLED} - {State.BLOCKED}
]
_TOKENS = "coalesce(input_tokens, 0) + coalesce(output_tokens, 0)"


def costs(context: ViewContext, scope: Scope) -> CostsView:
    return costs_of(context, scope, context.selection(scope))


def history(context: ViewContext, scope: Scope) -> HistoryView:
    return HistoryView(clients=history_on_disk())


def costs_of(context: ViewContext, scope: Scope, chosen: Selection) -> CostsView:
    database = context.queries.database
    totals = context.queries.instance_summary.totals(database).runs
    parameters = {"totals": totals, "since": scope.since, **chosen.parameters}
    runs = database.read(
        _runs_sql(chosen),
        **parameters,
        kinds=_WASTEFUL,
        mid_turn=[activity.value for activity in MID_TURN],
        only_project=scope.project,
    )
    wrong = runs.filter(runs["incidents"].is_valid())
    shares = database.read(_shares_sql(chosen), **parameters).to_pylist()
    return CostsView(
        runs=len(runs),
        runs_wrong=len(wrong),
        runs_unchecked=sum(runs["is_unchecked"].to_pylist()),
        spending=spending(context, scope, chosen),
        waste=_total(wrong),
        wasteful=[
            parse(WastefulRun, row | {"started_at": iso_time(row["started_at"])})
            for row in wrong.slice(0, _RUNS_SHOWN).to_pylist()
        ],
        by_day=_by_day((row for row in shares if row["facet"] == "slot"), scope.zone),
        by_project=[parse(CostShare, row) for row in shares if row["facet"] == "project"],
        by_model=[parse(CostShare, row) for row in shares if row["facet"] == "model"],
    )


def _runs_sql(chosen: Selection) -> str:
    """One row for each top-level run, worst first. A server's requests count as one run, ''."""
    return f"""
        WITH units AS (
            SELECT instance, coalesce(root, '') AS unit, min(began_at) AS began_at,
                max(last_seen_at) AS last_seen_at, arg_max(client, seq) AS client,
                arg_min(project, (depth, began_at)) AS project, bool_and(imported) AS imported,
                arg_min(coalesce(first_prompt, job), (depth, began_at)) AS title,
                arg_min(role, (depth, began_at)) AS role,
                sum(cost_usd) AS cost_usd
            FROM totals GROUP BY ALL HAVING max(last_seen_at) IS NOT NULL
        ), placed AS (
            SELECT instance, run, any_value(coalesce(root, '')) AS unit FROM totals
            WHERE run IS NOT NULL GROUP BY ALL
        ), starts AS (  -- what names no known run belongs to the one that was current
            SELECT instance AS owner, unit AS current_unit, if(
                began_at = min(began_at) OVER (PARTITION BY instance), '-infinity', began_at
            ) AS since FROM units
        ), faults AS (
            SELECT id, instance, run, kind, coalesce(unit, current_unit) AS unit,
                greatest(epoch(onset_at), $since) AS start,
                epoch(least(held_at, closed_at)) AS stop
            FROM {chosen.rows("incidents")} AS chosen LEFT JOIN placed USING (instance, run)
            ASOF JOIN starts ON owner = instance AND detected_at >= starts.since
            WHERE kind IN $kinds AND verdict IS DISTINCT FROM '{Verdict.WRONG}' AND stop >= $since
        ), timed AS (  -- incidents that overlap count once
            SELECT instance, unit, count(*) AS incidents, list_sort(list(DISTINCT kind)) AS kinds,
                arg_max(id, stop - start) AS worst_incident,
                sum(greatest(stop - greatest(start, covered_to), 0)) AS time_s
            FROM (
                SELECT *, max(stop) OVER (
                    PARTITION BY instance, unit ORDER BY start, id
                    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
                ) AS covered_to FROM faults
            ) GROUP BY ALL
        ), calls AS (
            SELECT seq, instance, {RUN} AS own_run, parent_run, epoch(received_at) AS seen_at,
                {_TOKENS} AS tokens, cost_usd
            FROM events WHERE received_at >= {SINCE} AND (tokens > 0 OR cost_usd > 0)
                AND instance IN (SELECT instance FROM faults)
        ), spent AS (
            SELECT instance, unit, sum(tokens)::BIGINT AS tokens, sum(cost_usd) AS wasted_usd
            FROM (
                SELECT DISTINCT ON (seq) instance, unit, tokens, cost_usd
                FROM calls JOIN faults USING (instance)
                WHERE seen_at > start AND seen_at <= stop
                    AND (run IS NULL OR run IN (own_run, calls.parent_run))
            ) GROUP BY ALL
        ), worked AS (
            SELECT instance, coalesce(unit, current_unit) AS unit,
                coalesce(sum(length_s) FILTER (activity IN $mid_turn), 0) AS busy_s,
                coalesce(sum(length_s) FILTER (activity IN $mid_turn AND progressing), 0)
                    AS productive_s
            FROM (SELECT *, epoch(ended_at) - epoch(started_at) AS length_s FROM states
                WHERE instance IN (SELECT instance FROM faults))
            LEFT JOIN placed USING (instance, run)
            ASOF JOIN starts ON owner = instance AND ended_at >= starts.since
            GROUP BY ALL
        )
        SELECT instance, nullif(unit, '') AS run, title, client, role, project, kinds, incidents,
            epoch(began_at) AS started_at, worst_incident, cost_usd, busy_s, productive_s,
            {{'time_s': time_s, 'tokens': coalesce(tokens, 0),
                'cost_usd': if(tokens IS NULL, 0, wasted_usd)}} AS waste,
            imported AND incidents IS NULL AND instance NOT IN (SELECT instance FROM states)
                AS is_unchecked
        FROM units LEFT JOIN timed USING (instance, unit) LEFT JOIN spent USING (instance, unit)
            LEFT JOIN worked USING (instance, unit)
        WHERE incidents IS NOT NULL OR (
            last_seen_at >= {SINCE} AND ($only_project::VARCHAR IS NULL OR project = $only_project)
            AND {"true" if chosen.names is None else AMONG_NAMES}
            -- What is left over from importing a run that was watched is no run of its own.
            AND NOT (imported AND unit <> '' AND unit IN (
                SELECT unit FROM units WHERE NOT imported
            ))
        )
        ORDER BY coalesce(wasted_usd, 0) DESC, coalesce(tokens, 0) DESC, time_s DESC, instance, unit
    """


def _shares_sql(chosen: Selection) -> str:
    return f"""
        WITH calls AS (
            SELECT instance, {RUN} AS own_run, {TOLD_PROJECT} AS told_project, name AS model,
                floor(epoch(received_at) / {_SLOT_S})::BIGINT AS slot, sum(cost_usd) AS cost_usd,
                sum({_TOKENS}) AS tokens,
                count(*) FILTER (cost_usd IS NULL AND output_tokens > 0) AS unpriced_calls
            FROM {chosen.rows("events")} AS events
            WHERE received_at >= {SINCE} AND ({_TOKENS} > 0 OR events.cost_usd > 0) GROUP BY ALL
        ), placed AS (
            SELECT calls.*, coalesce(told_project, known.project) AS project
            FROM calls LEFT JOIN (
                SELECT instance, run, arg_max(project, seq) AS project FROM totals GROUP BY ALL
            ) AS known ON known.instance = calls.instance AND run IS NOT DISTINCT FROM own_run
        )
        SELECT CASE WHEN grouping(slot) = 0 THEN 'slot' WHEN grouping(project) = 0 THEN 'project'
                ELSE 'model' END AS facet,
            slot, coalesce(project, model) AS name, sum(cost_usd) AS cost_usd,
            sum(tokens)::BIGINT AS tokens, sum(unpriced_calls)::BIGINT AS unpriced_calls
        FROM placed GROUP BY GROUPING SETS (slot, project, model)
        ORDER BY slot, 4 DESC NULLS LAST, 5 DESC, name
    """


def _by_day(slots: Iterable[Row], zone: tzinfo | None) -> list[CostShare]:
    days: dict[str, CostShare] = {}
    for row in slots:
        day = datetime.fromtimestamp(row["slot"] * _SLOT_S, UTC).astimezone(zone).date().isoformat()
        so_far = days.get(day) or CostShare(name=day, cost_usd=None, tokens=0, unpriced_calls=0)
        days[day] = replace(
            so_far,
            cost_usd=_known_sum([so_far.cost_usd, row["cost_usd"]]),
            tokens=so_far.tokens + row["tokens"],
            unpriced_calls=so_far.unpriced_calls + row["unpriced_calls"],
        )
    return list(days.values())


def _total(wrong: pa.Table) -> Waste:
    each = wrong["waste"].to_pylist()
    spent = [waste["cost_usd"] for waste in each if waste["tokens"] or waste["cost_usd"]]
    return Waste(
        time_s=sum(waste["time_s"] for waste in each),
        tokens=sum(waste["tokens"] for waste in each),
        cost_usd=_known_sum(spent) if spent else 0.0,
    )


def _known_sum(amounts: list[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None
