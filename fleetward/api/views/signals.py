"""What each open instance is known through, and what arrives that nothing understands."""

from fleetward.api.views.source import SINCE, Scope, ViewContext
from fleetward_core.client import Row
from fleetward_core.events import EventKind, Origin


def signals(source: ViewContext, scope: Scope) -> Row:
    names = [row["instance"] for row in source.queries.status()] if source.live else []
    return {
        "instances": source.rows(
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
        # An event has the times of the record that it was made from, or its service's name.
        "unmatched": source.rows(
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
    }
