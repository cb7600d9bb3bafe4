"""Builds cumulative columns over each instance's rows, which can resume from an earlier batch.

The rows are sorted by instance, so none of these needs `over`, which costs microseconds for each
group: at a thousand instances and a hundred columns, that would be most of a tick.
"""

from collections.abc import Callable

import polars as pl

from fleetward_analytics.column_plan import BEFORE, ColumnPlan

# Takes the column's value in the instance's last earlier row, or null, and returns the column.
Scan = Callable[[pl.Expr], pl.Expr]

SCAFFOLDING = (BEFORE, "row", "first_row", "is_first", "at_sorted", "at_rank", "tool_type")

_row, _first_row, _is_first = pl.col("row"), pl.col("first_row"), pl.col("is_first")


def in_order(events: pl.DataFrame, last_rows: pl.DataFrame | None) -> pl.DataFrame:
    """Sorts and indexes events for `scan`. `last_rows` holds each known instance's latest row."""
    rows = events.sort("instance", "received_at", "occurred_at", maintain_order=True)
    is_first = pl.col("instance").ne_missing(pl.col("instance").shift())
    rows = rows.with_row_index("row").with_columns(
        is_first=is_first,
        first_row=pl.when(is_first).then(_row).forward_fill(),
        instance_key=pl.col("instance").hash(),
    )
    if last_rows is None:
        return rows
    places = last_rows.select("instance").with_row_index("place")
    place = rows.select("instance").join(places, "instance", "left", maintain_order="left")["place"]
    past = last_rows[place]
    # One writer's event can be committed just after another's later one.
    return rows.with_columns(
        past.to_struct(BEFORE), pl.max_horizontal("received_at", past["received_at"])
    )


def with_time_order(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds the columns that `latest_time` needs. The rows must have `at`."""
    order = rows.select(pl.arg_sort_by("first_row", "at")).to_series()
    return rows.with_columns(at_sorted=rows["at"].gather(order), at_rank=order.arg_sort())


def scan(rows: ColumnPlan, /, **scans: Scan) -> ColumnPlan:
    """Adds a column for each scan, starting from its value in the instance's last earlier row."""
    return rows.with_columns(**{name: each(rows.before(name)) for name, each in scans.items()})


def previous(rows: ColumnPlan, name: str) -> pl.Expr:
    """A column's value in the instance's row before."""
    return pl.when(_is_first).then(rows.before(name)).otherwise(pl.col(name).shift())


def beside(rows: pl.DataFrame, sparse: pl.DataFrame) -> pl.DataFrame:
    """Joins on columns that only some rows have, by `row`. The other rows get nulls."""
    columns = sparse.with_row_index("place").to_dict()
    place = pl.Series(dtype=pl.UInt32).clear(len(rows))
    place = place.scatter(columns.pop("row"), columns.pop("place"))
    return rows.hstack([column.gather(place) for column in columns.values()])


def carried(condition: pl.Expr, value: pl.Expr) -> Scan:
    """The value in the last row that met the condition, null or not."""
    last = pl.when(condition | _is_first).then(_row).forward_fill()
    return lambda before: pl.when(condition).then(value).otherwise(before).gather(last)


def filled(value: pl.Expr, cleared_by: pl.Expr | None = None) -> Scan:
    """The last value that was not null."""
    is_given = value.is_not_null()
    return carried(is_given if cleared_by is None else is_given | cleared_by, value)


def latest_time(condition: pl.Expr) -> Scan:
    """The latest `at` so far at which the condition held, even if events came out of order."""
    # An instance's ranks are its own row numbers, so a lower one is an earlier instance's.
    rank = pl.when(condition).then("at_rank").cum_max().forward_fill()
    own = pl.when(rank >= _first_row).then(pl.col("at_sorted").gather(rank))
    return lambda before: pl.max_horizontal(own, before)


def last_received(condition: pl.Expr) -> Scan:
    return carried(condition, pl.col("received_at"))


def least(value: pl.Expr) -> Scan:
    return lambda before: pl.min_horizontal(
        value.cum_min().forward_fill().over("first_row"), before
    )


def running_count(condition: pl.Expr, cleared_by: pl.Expr | None = None) -> Scan:
    """A row that clears the count must not meet the condition."""
    amount = condition.fill_null(False).cast(pl.Int64)
    if cleared_by is None:
        return lambda before: _sum_of_whole(amount) + before.fill_null(0)
    sum_so_far = amount.cum_sum()

    def count(before: pl.Expr) -> pl.Expr:
        brought = pl.when(cleared_by).then(0).when(_is_first).then(amount + before.fill_null(0))
        return sum_so_far - (sum_so_far - brought).forward_fill()

    return count


def running_sum(amount: pl.Expr) -> Scan:
    """Null until an amount is given. Summed per instance, so others cause no rounding error."""
    return _on_top(amount.cum_sum().forward_fill().over("first_row"))


def running_tally(amount: pl.Expr) -> Scan:
    """A faster `running_sum`, for whole numbers."""
    is_known = pl.when(amount.is_not_null()).then(_row).forward_fill() >= _first_row
    own = _sum_of_whole(amount.fill_null(0).cast(pl.Int64)).cast(pl.Float64)
    return _on_top(pl.when(is_known).then(own))


def _on_top(own: pl.Expr) -> Scan:
    return lambda before: (own + before.fill_null(0)).fill_null(before)


def _sum_of_whole(amount: pl.Expr) -> pl.Expr:
    return amount.cum_sum() - (amount.cum_sum() - amount).gather(_first_row)
