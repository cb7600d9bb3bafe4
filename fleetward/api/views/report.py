"""Builds the summary of a period that `fleetward report` prints."""

from collections import Counter

from fleetward.api.views.context import SINCE, Scope, ViewContext
from fleetward.api.views.costs import costs_of
from fleetward.api.views.fleet import incident_counts, incidents, listed_instances
from fleetward.api.views.kpis import KpiPeriod
from fleetward.api.views.status_bar import needs_you
from fleetward.gaps import GapLog
from fleetward_core.text import iso_time
from fleetward_core.views import parse
from fleetward_core.views.report import GapRow, InstanceCost, ReportView

_COSTLIEST = 5


def report(context: ViewContext, scope: Scope) -> ReportView:
    live = context.live
    problems = live.about()["problems"] if live else []
    gaps = live.gaps if live else GapLog.load(context.home)
    known = context.queries.instance_records(scope.project)
    instances, chosen = listed_instances(context, scope, known), context.selection(scope, known)
    costs = costs_of(context, scope, chosen)
    since = scope.since or min(
        (each.first_seen_at or scope.now for each in known), default=scope.now
    )
    return ReportView(
        since=iso_time(since) or "",
        until=iso_time(scope.now) or "",
        is_watching=live is not None and not problems,
        problems=problems,
        gaps=parse(list[GapRow], gaps.rows(since, scope.now)),
        needs_you=needs_you(context),
        states=dict(Counter(row.state for row in instances)),
        incident_counts=incident_counts(context, scope, chosen),
        incidents=incidents(context, scope, chosen),
        spending=costs.spending,
        costliest=context.rows(
            InstanceCost,
            f"""SELECT instance, sum(cost_usd) AS cost_usd, arg_max(client, seq) AS client,
                    arg_max(role, seq) FILTER (parent_run IS NULL) AS role
                FROM {chosen.rows("events")} AS events
                WHERE received_at >= {SINCE} AND events.cost_usd > 0
                GROUP BY instance ORDER BY 2 DESC, 1 LIMIT {_COSTLIEST}""",
            since=scope.since,
            **chosen.parameters,
        ),
        kpis=KpiPeriod.load(context, scope.since, chosen).kpis(),
        costs=costs,
    )
