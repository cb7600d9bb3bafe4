"""The timeline's columns for what an agent or its orchestrator says outright, and what we did."""

import polars as pl

from fleetward_analytics.frames import carried, is_kind, is_one_of, latest_time
from fleetward_core.events import EventKind
from fleetward_core.vocabulary import Action, Activity


def is_checkpoint(*statuses: str) -> pl.Expr:
    return is_kind(EventKind.CHECKPOINT) & is_one_of("name", *statuses)


def tells_of_work() -> pl.Expr:
    """A checkpoint, or a percentage above the one before."""
    percent = pl.when(is_kind(EventKind.STATUS)).then("amount")
    rises = percent > percent.forward_fill().shift().over("instance").fill_null(0)
    return is_checkpoint("progress", "completed") | rises.fill_null(False)


def is_delivery(action: Action, ladder: str = "") -> pl.Expr:
    return is_kind(EventKind.DELIVERY) & pl.col("name").str.starts_with(f"{action} {ladder}")


def with_signals(timeline: pl.DataFrame) -> pl.DataFrame:
    asks = is_kind(EventKind.QUESTION) | is_checkpoint("blocked")
    is_queue, is_wait = is_kind(EventKind.QUEUE), is_kind(EventKind.WAIT)
    is_pause = is_delivery(Action.PAUSE)
    is_beat = is_kind(EventKind.HEARTBEAT)
    was_empty = pl.col("queued").shift().over("instance").fill_null(0) == 0
    # A person's own /compact begins at the prompt, with no work in that turn.
    compacts = pl.col("changed") & is_one_of("activity", Activity.COMPACTING)
    mid_task = carried(compacts, pl.col("work_at") >= pl.col("turn_started_at"))
    before = carried(pl.col("changed"), pl.col("activity").shift())
    return timeline.with_columns(
        asked_at=latest_time(asks),
        question=carried(asks, pl.col("detail")),
        blocked_at=latest_time(is_checkpoint("blocked")),
        loop_reported_at=latest_time(is_kind(EventKind.LOOP_REPORTED)),
        terminated_at=latest_time(is_delivery(Action.TERMINATE)),
        paused_at=carried(is_pause | is_delivery(Action.RESUME), pl.when(is_pause).then("at")),
        waits_on=carried(is_wait, pl.col("name")),
        waits_since=latest_time(is_wait),
        queued=carried(is_queue, pl.col("amount")),
        lead=carried(is_queue | (is_beat & pl.col("name").is_not_null()), pl.col("name")),
        beat_at=latest_time(is_beat, "received_at"),
        beat_awaited_since=latest_time(is_beat | is_kind(EventKind.BLIND), "received_at"),
        beat_s=carried(is_beat, pl.col("amount")),
        exit_error=carried(is_beat, pl.when(~pl.col("ok")).then("detail")),
        stopped_by_compaction=(mid_task & (before == Activity.COMPACTING.value)).fill_null(False),
    ).with_columns(queued_since=latest_time(was_empty & (pl.col("queued") > 0)))
