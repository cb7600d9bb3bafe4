"""Builds the view for `doctor`: each instance's sources of data, and unrecognised telemetry."""

from fleetward.api.views.context import SINCE, Scope, ViewContext
from fleetward_core.events import EventKind, Origin
from fleetward_core.views.signals import InstanceSignals, SignalsView, UnmatchedService


def signals(context: ViewContext, scope: Scope) -> SignalsView:
    names = [row.instance for row in context.queries.statuses()] if context.live else []
    return SignalsView(
        instances=context.rows(
            InstanceSignals,
            f"""SELECT instance,
                    bool_or(origin = '{Origin.PANE}') AS has_pane,
                    bool_or(origin = '{Origin.BOUND}') AS is_bound,
                    bool_or(origin = '{Origin.UNBOUND}') AS is_unbound,
                    count(*) FILTER (kind = '{EventKind.TOOL_CALL}') AS calls,
                    count(call_exact) FILTER (kind = '{EventKind.TOOL_CALL}') AS calls_with_content,
                    count(output_tokens) > 0 AS has_tokens, count(cost_usd) > 0 AS has_cost
                FROM events
                WHERE received_at >= {SINCE} AND instance IN (SELECT unnest($names::VARCHAR[]))
                GROUP BY instance ORDER BY instance""",
            since=scope.since,
            names=names,
        ),
        # A record was recognised if an event has its times, or has its service as the client.
        unmatched=context.rows(
            UnmatchedService,
            f"""WITH records AS (
                    SELECT service, name, received_at, occurred_at FROM spans
                    WHERE received_at >= {SINCE}
                    UNION ALL
                    SELECT service, name, received_at, occurred_at FROM logs
                    WHERE received_at >= {SINCE}
                ), made AS (
                    SELECT client, received_at, occurred_at FROM events WHERE received_at >= {SINCE}
                ), unnamed AS (
                    FROM records WHERE service IS DISTINCT FROM 'fleetward'
                        AND NOT EXISTS (FROM made WHERE client = service)
                )
                SELECT service, count(*) AS records, mode(name) AS commonest
                FROM unnamed LEFT JOIN (
                    SELECT DISTINCT received_at, occurred_at, true AS is_read FROM made
                ) USING (received_at, occurred_at)
                GROUP BY service HAVING count(is_read) = 0 ORDER BY records DESC, service""",
            since=scope.since,
        ),
    )
