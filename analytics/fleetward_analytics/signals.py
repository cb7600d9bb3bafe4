"""Computes the timeline's columns for explicit signals and for the actions that we delivered.

The signals are questions, checkpoints, waits, queues and heartbeats.
"""

import polars as pl

from fleetward_analytics.column_plan import ColumnPlan
from fleetward_analytics.frames import is_kind, is_one_of
from fleetward_analytics.scans import (
    carried,
    last_received,
    latest_time,
    previous,
    running_count,
    scan,
)
from fleetward_core.events import EventKind
from fleetward_core.vocabulary import Action, Activity


def is_checkpoint(*statuses: str) -> pl.Expr:
    return is_kind(EventKind.CHECKPOINT) & is_one_of("name", *statuses)


def is_delivery(action: Action, ladder: str = "") -> pl.Expr:
    return is_kind(EventKind.DELIVERY) & pl.col("name").str.starts_with(f"{action} {ladder}")


def with_signals(timeline: ColumnPlan) -> ColumnPlan:
    asks = is_kind(EventKind.QUESTION) | is_checkpoint("blocked")
    is_queue, is_wait = is_kind(EventKind.QUEUE), is_kind(EventKind.WAIT)
    is_pause = is_delivery(Action.PAUSE)
    is_beat = is_kind(EventKind.HEARTBEAT)
    # A killed process cannot withdraw its wait or its queue, so a new process's start clears them.
    is_start = is_beat & pl.col("ok").fill_null(False)
    # A person's own /compact begins at the prompt, with no work in that turn.
    compacts = pl.col("changed") & is_one_of("activity", Activity.COMPACTING)
    timeline = scan(
        timeline,
        compacted_mid_task=carried(compacts, pl.col("work_at") >= pl.col("turn_started_at")),
        activity_before=carried(pl.col("changed"), pl.col("last_activity")),
        asked_at=latest_time(asks),
        question=carried(asks, pl.col("detail")),
        blocked_at=latest_time(is_checkpoint("blocked")),
        loop_reported_at=latest_time(is_kind(EventKind.LOOP_REPORTED)),
        terminated_at=latest_time(is_delivery(Action.TERMINATE)),
        paused_at=carried(is_pause | is_delivery(Action.RESUME), pl.when(is_pause).then("at")),
        work_since_pause=running_count(pl.col("is_work"), cleared_by=is_pause),
        waits_on=carried(is_wait | is_start, pl.when(is_wait).then("name")),
        waits_since=latest_time(is_wait),
        queued=carried(is_queue | is_start, pl.when(is_queue).then("amount")),
        lead=carried(is_queue | (is_beat & pl.col("name").is_not_null()), pl.col("name")),
        beat_at=last_received(is_beat),
        beat_awaited_since=last_received(is_beat | is_kind(EventKind.BLIND)),
        beat_s=carried(is_beat, pl.col("amount")),
        exit_error=carried(is_beat, pl.when(~pl.col("ok")).then("detail")),
    )
    was_empty = previous(timeline, "queued").fill_null(0) == 0
    was_compacting = is_one_of("activity_before", Activity.COMPACTING)
    return scan(
        timeline, queued_since=latest_time(was_empty & (pl.col("queued") > 0))
    ).with_columns(
        stopped_by_compaction=(pl.col("compacted_mid_task") & was_compacting).fill_null(False)
    )
