"""Builds the Instance page's views: one instance's recent work and scores, and its screen."""

import polars as pl

from fleetward.api.selection import Selection
from fleetward.api.views.context import Scope, ViewContext
from fleetward.api.views.fleet import incidents, listed_instance, listed_instances
from fleetward.api.views.kpis import KpiPeriod
from fleetward.api.views.runs import runs
from fleetward.api.views.scores import (
    EVENTS,
    EVENTS_OF_A_PAST_RUN,
    LIVENESS_EVENTS,
    latest_events,
    scores,
)
from fleetward.api.views.timeline import timeline
from fleetward.api.views.waterfall import waterfall
from fleetward_analytics.frames import is_kind
from fleetward_core.events import EventKind
from fleetward_core.redaction import redacted
from fleetward_core.views import parse
from fleetward_core.views.instance import (
    EventRow,
    InstanceView,
    OpenQuestion,
    ScreenView,
    WorkLogEntry,
)
from fleetward_store.work_logs import work_log

_EVENTS_SHOWN = 300
_NAMES_OFFERED = 2000
_NOT_CHARTED = (
    *LIVENESS_EVENTS,
    EventKind.TOOL_STARTED,
    EventKind.TOOL_RESULT,
    EventKind.MODEL_STARTED,
    EventKind.BLIND,
)


def instance(context: ViewContext, scope: Scope) -> InstanceView:
    """With no subject, shows the instance that is in the worst state."""
    known = context.queries.instance_records()
    in_scope = context.queries.instance_records(scope.project) if scope.project else known
    listed = listed_instances(context, scope, in_scope)[:_NAMES_OFFERED]
    others = [row.instance for row in listed]
    if not (scope.subject or others):
        return InstanceView(known=len(known))
    name = scope.subject or others[0]
    record = next((record for record in known if record.instance == name), None)
    if record is None:
        return InstanceView(known=len(known), others=others)
    is_live = bool(record.is_open and context.live)
    at = scope.now if is_live else record.last_seen_at or scope.now
    since = scope.since if is_live else 0  # a past run is shown whole, whatever the period
    events = latest_events(context, name, at, EVENTS if is_live else EVENTS_OF_A_PAST_RUN)
    work = events.filter(~is_kind(*_NOT_CHARTED)).sort("occurred_at")
    shown = (
        work.filter(pl.col("received_at") >= since)
        .tail(_EVENTS_SHOWN)
        .select("kind", "name", "ok", at="occurred_at")
    )
    status, own = listed_instance(context, record), Selection([name])
    return InstanceView(
        known=len(known),
        others=others,
        tasks={row.instance: row.task for row in (*listed, status) if row.task and not row.is_open},
        status=status,
        is_elsewhere=record.is_elsewhere,
        kpis=KpiPeriod.load(context, scope.since, own).kpis(),
        timeline=timeline(context, scope, [record]),
        runs=runs(context, scope, status),
        steps=parse(list[EventRow], shown.to_dicts()),
        work_log=parse(list[WorkLogEntry], work_log(context.queries.database, name, _EVENTS_SHOWN)),
        spans=waterfall(context, name, work),
        scores=scores(context, events, (since, at), at, is_over=not is_live),
        incidents=incidents(context, scope, own),
    )


def screen(context: ViewContext, scope: Scope) -> ScreenView:
    tracker = context.live.tracker(scope.subject) if context.live else None
    if tracker is None:
        return ScreenView()
    question = None
    if asked := tracker.question:
        dialog = asked.reading.dialog
        text = dialog.text if dialog else asked.reading.last_turn or ""
        choices = dialog.labels() if dialog else ()
        question = OpenQuestion(id=asked.id, text=redacted(text), choices=choices)
    return ScreenView(
        screen=redacted(tracker.screen),
        pane=tracker.pane.id,
        question=question,
        tmux_socket=str(tracker.tmux.socket),
    )
