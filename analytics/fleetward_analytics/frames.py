"""Builds the polars frame of events, and has the small expressions that other modules share."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cache, reduce
from operator import or_

import polars as pl

from fleetward_core.events import EventKind, TelemetryEvent
from fleetward_core.settings import DetectSettings, Settings

# The columns of `events` that features are computed from. Times are Unix seconds.
EVENT_COLUMNS: dict[str, type[pl.DataType]] = {
    "instance": pl.String,
    "kind": pl.String,
    "origin": pl.String,
    "started_at": pl.Float64,
    "occurred_at": pl.Float64,
    "received_at": pl.Float64,
    "client": pl.String,
    "subagent": pl.String,
    "role": pl.String,
    "task_type": pl.String,
    "phase": pl.String,
    "name": pl.String,
    "ok": pl.Boolean,
    "status_code": pl.Int32,
    "detail": pl.String,
    "deliberate_wait": pl.Boolean,
    "call_exact": pl.Int64,
    "call_shape": pl.Int64,
    "result_exact": pl.Int64,
    "result_shape": pl.Int64,
    "amount": pl.Int64,
    "output_size": pl.Int64,
    "input_tokens": pl.Int64,
    "output_tokens": pl.Int64,
    "cost_usd": pl.Float64,
}


def events_frame(events: Sequence[TelemetryEvent]) -> pl.DataFrame:
    columns = {name: [getattr(event, name) for event in events] for name in EVENT_COLUMNS}
    return pl.DataFrame(columns, schema=EVENT_COLUMNS)


def by_limits(frame: pl.DataFrame, settings: Settings) -> list[tuple[DetectSettings, pl.DataFrame]]:
    """Splits the rows by the thresholds that apply to their instances, into one part or more."""
    names: dict[DetectSettings, list[str]] = {}
    if settings.instances:
        for name in frame["instance"].unique():
            names.setdefault(settings.detect_for(name), []).append(name)
    parts = [(limits, frame.filter(pl.col("instance").is_in(of))) for limits, of in names.items()]
    return parts or [(settings.detect, frame)]


def is_kind(*kinds: EventKind) -> pl.Expr:
    return is_one_of("kind", *kinds)


@cache
def is_answer() -> pl.Expr:
    """A model call that is part of the conversation, and not for a title or the like."""
    answered = is_kind(EventKind.MODEL_CALL) & pl.col("ok") & pl.col("phase").is_not_null()
    return answered.fill_null(False)


def moment(column: str) -> pl.Expr:
    return (pl.col(column) * 1000).cast(pl.Int64).cast(pl.Datetime("ms"))


def seconds(length_s: float) -> timedelta:
    return timedelta(seconds=length_s)


@cache
def is_one_of(column: str, *words: str) -> pl.Expr:
    """For a few words, comparing is several times as fast as `is_in`."""
    return reduce(or_, (pl.col(column).eq_missing(str(word)) for word in words))


def streak(condition: pl.Expr) -> pl.Expr:
    """Counts consecutive rows that meet the condition, which must fail in each instance's first."""
    row = pl.int_range(pl.len())
    return row - pl.when(condition).then(None).otherwise(row).forward_fill()
