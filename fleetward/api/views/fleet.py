"""Builds the Fleet page's view, and the lists and totals that other views share with it."""

from dataclasses import replace

from fleetward.api.queries import InstanceRecord
from fleetward.api.selection import Selection
from fleetward.api.views.context import SINCE, Scope, ViewContext
from fleetward.api.views.status_bar import needs_you
from fleetward.api.views.timeline import timeline
from fleetward_core.formatting.state_symbols import STATE_MARKS
from fleetward_core.views.fleet import FleetView, IncidentCount, ListedInstance, Spending
from fleetward_core.views.status import IncidentRow
from fleetward_core.vocabulary import IncidentKind

_INSTANCES_SHOWN = 2000
_INCIDENTS_SHOWN = 200
_LANES = 20
IN_PERIOD = f"(closed_at IS NULL OR closed_at >= {SINCE})"
_RANKS: dict[str, int] = {state: rank for rank, state in enumerate(STATE_MARKS)}


def fleet(context: ViewContext, scope: Scope) -> FleetView:
    if scope.project is None and scope.host is None:
        known, more_matching, more = context.queries.latest_records(scope.since, _INSTANCES_SHOWN)
    else:
        known, more_matching, more = context.queries.instance_records(scope.project), 0, 0
    chosen, rows = context.selection(scope, known), listed_instances(context, scope, known)
    trends = context.live.trends if context.live else {}
    by_name = {record.instance: record for record in known}
    return FleetView(
        needs_you=needs_you(context),
        problems=context.live.about()["problems"] if context.live else [],
        known=len(known) + more,
        matching=len(rows) + more_matching,
        instances=[
            replace(row, trend=list(trends.get(row.instance, ())))
            for row in rows[:_INSTANCES_SHOWN]
        ],
        timeline=timeline(context, scope, [by_name[row.instance] for row in rows[:_LANES]]),
        incidents=incidents(context, scope, chosen),
        incident_counts=incident_counts(context, scope, chosen),
        spending=spending(context, scope, chosen),
    )


def listed_instances(
    context: ViewContext, scope: Scope, known: list[InstanceRecord]
) -> list[ListedInstance]:
    """The instances that are open or were seen in the period, worst state first."""
    chosen = [
        record
        for record in known
        if scope.covers(record) and (record.is_open or (record.last_seen_at or 0) >= scope.since)
    ]
    chosen.sort(key=lambda record: 0 if record.is_open else -(record.last_seen_at or 0))
    rows = [listed_instance(context, record) for record in chosen]
    return sorted(rows, key=lambda row: (not row.is_open, row.is_open * _RANKS[row.state]))


def listed_instance(context: ViewContext, record: InstanceRecord) -> ListedInstance:
    return ListedInstance(**vars(context.queries.status_of(record)), is_open=record.is_open)


def incidents(context: ViewContext, scope: Scope, chosen: Selection) -> list[IncidentRow]:
    """The incidents of the period: open ones first, then the newest."""
    rows = context.queries.incidents_where(
        f"""{IN_PERIOD} AND {chosen.condition("incidents")}
            ORDER BY closed_at IS NOT NULL, detected_at DESC LIMIT {_INCIDENTS_SHOWN}""",
        since=scope.since,
        **chosen.parameters,
    )
    rows.sort(key=lambda row: (row.closed_at is None, row.detected_at), reverse=True)
    return rows


def incident_counts(context: ViewContext, scope: Scope, chosen: Selection) -> list[IncidentCount]:
    """A request, such as a person's message, is listed with the incidents but is no fault."""
    return context.rows(
        IncidentCount,
        f"""SELECT kind, CASE WHEN outcome IS NULL THEN 'open' WHEN verdict = 'wrong'
                THEN 'dismissed' ELSE outcome END AS outcome, count(*) AS count
            FROM {chosen.rows("incidents")} WHERE {IN_PERIOD} AND kind <> '{IncidentKind.REQUEST}'
            GROUP BY ALL ORDER BY count DESC, kind, outcome""",
        since=scope.since,
        **chosen.parameters,
    )


def spending(context: ViewContext, scope: Scope, chosen: Selection) -> Spending:
    names = chosen.names
    remote = context.queries.remote_names()  # their events are in their own hosts' stores
    [totals] = context.rows(
        Spending,
        f"""SELECT sum(cost_usd) AS cost_usd, sum(input_tokens)::BIGINT AS input_tokens,
                sum(output_tokens)::BIGINT AS output_tokens,
                coalesce(bool_or(cost_estimated), false) AS is_estimated,
                count(*) FILTER (cost_usd IS NULL AND output_tokens > 0) AS unpriced_calls,
                $has_remote::BOOLEAN AS is_of_this_host_alone
            FROM {chosen.rows("events")} WHERE received_at >= {SINCE}""",
        since=scope.since,
        has_remote=bool(remote if names is None else remote & set(names)),
        **chosen.parameters,
    )
    return totals
