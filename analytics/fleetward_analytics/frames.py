"""The events frame, and the expressions that run down one instance's rows."""

from collections.abc import Sequence

import polars as pl

from fleetward_core.events import Event, EventKind

# The columns of `events` that features are computed from. Times are Unix seconds.
EVENT_COLUMNS: dict[str, type[pl.DataType]] = {
    "instance": pl.String,
    "kind": pl.String,
    "origin": pl.String,
    "started_at": pl.Float64,
    "occurred_at": pl.Float64,
    "received_at": pl.Float64,
    "subagent": pl.String,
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
}


def events_frame(events: Sequence[Event]) -> pl.DataFrame:
    columns = {name: [getattr(event, name) for event in events] for name in EVENT_COLUMNS}
    return pl.DataFrame(columns, schema=EVENT_COLUMNS)


def is_kind(*kinds: EventKind) -> pl.Expr:
    return pl.col("kind").is_in([kind.value for kind in kinds])


def is_one_of(column: str, *words: str) -> pl.Expr:
    return pl.col(column).is_in([str(word) for word in words]).fill_null(False)


def latest_time(condition: pl.Expr, column: str = "at") -> pl.Expr:
    """The latest time so far at which the condition held, even if events came out of order."""
    return pl.when(condition).then(column).cum_max().forward_fill().over("instance")


def carried(condition: pl.Expr, value: pl.Expr) -> pl.Expr:
    """The value in the last row that met the condition, null or not."""
    row = pl.when(condition).then(pl.int_range(pl.len())).forward_fill()
    return value.gather(row).over("instance")


def running_count(condition: pl.Expr) -> pl.Expr:
    return condition.fill_null(False).cum_sum().over("instance").cast(pl.Int64)


def streak(condition: pl.Expr) -> pl.Expr:
    """How many rows in a row have met the condition. It must fail in each instance's first."""
    row = pl.int_range(pl.len())
    return row - pl.when(condition).then(None).otherwise(row).forward_fill()
