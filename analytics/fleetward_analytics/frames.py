"""Builds the polars frame of events, and has the small expressions that other modules share."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import cache, reduce
from operator import attrgetter, or_

import polars as pl
import pyarrow as pa

from fleetward_analytics.state.columns import Row, column_types
from fleetward_analytics.state.event import Event
from fleetward_core.events import EventKind, TelemetryEvent
from fleetward_core.settings import DetectSettings, Settings

_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string_view()}
_AS_WRITTEN = pl.QueryOptFlags.none(simplify_expression=True)

# The columns of `events` that features are computed from. Times are Unix seconds.
EVENT_COLUMNS = column_types(Event)


def frame_of(rows: Sequence[Row], types: Mapping[str, type]) -> pl.DataFrame:
    """Goes through Arrow, which converts tuples in less than half of the time that polars takes."""
    return pl.Series(pa.array(rows, _struct(tuple(types.items())))).struct.unnest()


@cache
def _struct(types: tuple[tuple[str, type], ...]) -> pa.DataType:
    return pa.struct([(name, _ARROW_TYPES[kind]) for name, kind in types])


def with_steps(frame: pl.DataFrame, *steps: Mapping[str, pl.Expr]) -> pl.DataFrame:
    """Adds each step's columns in turn."""
    query = frame.lazy()
    for columns in steps:
        query = query.with_columns(**columns)
    return collected(query)


def collected(query: pl.LazyFrame) -> pl.DataFrame:
    """Runs a query as it is written, since a tick's frame is too small to repay optimising."""
    return query.collect(engine="in-memory", optimizations=_AS_WRITTEN)


def events_frame(events: Sequence[TelemetryEvent]) -> pl.DataFrame:
    return frame_of(list(map(attrgetter(*EVENT_COLUMNS), events)), EVENT_COLUMNS)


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
