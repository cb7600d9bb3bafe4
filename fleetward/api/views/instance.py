"""One instance: what it did lately, and how that compares with its usual self."""

import polars as pl

from fleetward.api.views.fleet import incidents, listed
from fleetward.api.views.kpis import Period
from fleetward.api.views.scores import latest_events, scores
from fleetward.api.views.source import Scope, ViewContext
from fleetward.api.views.timeline import timeline
from fleetward.api.views.waterfall import waterfall
from fleetward_analytics.frames import is_kind
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind
from fleetward_store.work_logs import work_log

_STEPS_SHOWN = 300
_NAMES_OFFERED = 2000
_SIGNS_OF_LIFE = (
    EventKind.ACTIVITY,
    EventKind.OUTPUT,
    EventKind.TOOL_OUTPUT,
    EventKind.TOOL_BUSY,
    EventKind.TOOL_STARTED,
    EventKind.MODEL_STARTED,
    EventKind.HEARTBEAT,
    EventKind.STREAMING,
    EventKind.BLIND,
)


def instance(source: ViewContext, scope: Scope) -> Row:
    """With no subject, the one that most wants looking at."""
    known = source.queries.instances()
    others = [row["instance"] for row in listed(source, scope, known)[:_NAMES_OFFERED]]
    if not (scope.subject or others):
        return {"others": [], "status": None, "known": len(known)}
    name = scope.subject or others[0]
    row = next((row for row in known if row["instance"] == name), None)
    if row is None:
        raise FleetwardError(f"there is no instance {name!r}; see `fleetward status --all`")
    at = scope.now if row["is_open"] and source.live else row["last_seen_at"] or scope.now
    events = latest_events(source, name, at)
    steps = events.filter(~is_kind(*_SIGNS_OF_LIFE)).sort("occurred_at")
    return {
        "others": others,
        "status": source.queries.status_row(row) | {"is_open": row["is_open"]},
        "is_elsewhere": row["is_elsewhere"],
        "kpis": Period.load(source, scope.since, [name]).kpis(),
        "timeline": timeline(source, scope, [row]),
        "steps": steps.filter(pl.col("received_at") >= scope.since)
        .tail(_STEPS_SHOWN)
        .select("kind", "name", "ok", "detail", "subagent", "started_at", at="occurred_at")
        .to_dicts(),
        "work_log": work_log(source.queries.database, name, _STEPS_SHOWN),
        "spans": waterfall(source, name, steps),
        "scores": scores(source, events, scope.since, at, at),
        "incidents": incidents(source, scope, [name]),
    }


def screen(source: ViewContext, scope: Scope) -> Row:
    tracker = source.live and source.live.tracker(scope.subject)
    return {"screen": tracker and tracker.screen, "pane": tracker and tracker.pane.id}
