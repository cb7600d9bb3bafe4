"""A period in summary. Its keys are public, as the JSON of `fleetward report`."""

from collections import Counter

from fleetward.api.views.fleet import incident_counts, incidents, listed, spending
from fleetward.api.views.kpis import Period
from fleetward.api.views.source import SINCE, Scope, ViewContext
from fleetward.api.views.status_bar import needs_you
from fleetward.gaps import GapLog
from fleetward_core.client import Row
from fleetward_core.text import iso_time

_COSTLIEST = 5


def report(source: ViewContext, scope: Scope) -> Row:
    live = source.live
    problems = live.about()["problems"] if live else []
    gaps = live.gaps if live else GapLog.load(source.home)
    return {
        "since": iso_time(scope.since),
        "until": iso_time(scope.now),
        "is_watching": live is not None and not problems,
        "problems": problems,
        "gaps": gaps.rows(scope.since, scope.now),
        "needs_you": needs_you(source),
        "states": Counter(
            row["state"] for row in listed(source, scope, source.queries.instances())
        ),
        "incident_counts": incident_counts(source, scope, None),
        "incidents": incidents(source, scope, None),
        "spending": spending(source, scope, None),
        "costliest": source.rows(
            f"""SELECT instance, sum(cost_usd) AS cost_usd FROM events
                WHERE received_at >= {SINCE} AND events.cost_usd > 0
                GROUP BY instance ORDER BY 2 DESC, 1 LIMIT {_COSTLIEST}""",
            since=scope.since,
        ),
        "kpis": Period.load(source, scope.since, None).kpis(),
    }
