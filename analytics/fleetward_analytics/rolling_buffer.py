"""Keeps the earlier rows that rolling statistics need, from one batch of events to the next."""

import math
from collections.abc import Callable
from typing import cast

import polars as pl

from fleetward_analytics.column_plan import ColumnPlan, planned

_key, _received = pl.col("key"), pl.col("received_at")
_index = pl.int_range(pl.len())


class RollingBuffer:
    """Named tables of each key's most recent rows."""

    def __init__(self, lasts_s: float = math.inf) -> None:
        self._lasts_s = lasts_s
        self._tables: dict[str, pl.DataFrame] = {}
        self._empty_results: dict[str, pl.DataFrame] = {}

    def with_earlier(
        self,
        table: str,
        rows: pl.DataFrame,
        count: int,
        span_s: float = 0,
        lasts_s: float = math.inf,
    ) -> pl.DataFrame:
        """`rows` has the columns `key`, `row` and `received_at`. Earlier ones have a null `row`.

        Returns each key's rows together and in order, with their `position` among them. The last
        `count` of each key, and those of its last `span_s`, are kept for the next call.
        """
        others = kept = self._tables.get(table, rows.clear())
        if len(rows) and len(kept):
            earliest = cast(float, rows["received_at"].min())
            is_fresh = kept["received_at"] >= earliest - min(lasts_s, self._lasts_s)
            is_wanted = kept["key"].is_in(rows["key"].implode())
            others = kept.filter(is_fresh & ~is_wanted)
            rows = kept.filter(is_fresh & is_wanted).vstack(rows)
        rows = _placed(rows.sort("key", maintain_order=True), count, span_s)
        stays = rows.drop_in_place("stays")
        latest = rows.filter(stays)
        latest.drop_in_place("position")
        latest.replace_column(latest.get_column_index("row"), latest["row"].clear(len(latest)))
        self._tables[table] = others.vstack(latest).rechunk()
        return rows

    def unless_empty(
        self, rows: pl.DataFrame, name: str, compute: Callable[[], pl.DataFrame]
    ) -> pl.DataFrame:
        """Calls `compute`, but reuses an empty result if `rows` is empty, as in most ticks."""
        if rows.is_empty() and name in self._empty_results:
            return self._empty_results[name]
        found = compute()
        self._empty_results[name] = found.clear()
        return found


@planned
def _placed(rows: ColumnPlan, count: int, span_s: float) -> ColumnPlan:
    first = pl.when(_key.ne_missing(_key.shift())).then(_index).forward_fill()
    last = pl.when(_key.ne_missing(_key.shift(-1))).then(_index).backward_fill()
    stays = last - _index < count
    if span_s:
        stays |= _received.gather(last) - _received <= span_s
    return rows.with_columns(position=_index - first, stays=stays)


def back(value: pl.Expr, steps: int = 1) -> pl.Expr:
    """In what `with_earlier` returns: the value in an earlier row of the same key."""
    return pl.when(pl.col("position") >= steps).then(value.shift(steps))


def recent_count(condition: pl.Expr, rows: int) -> pl.Expr:
    """In what `with_earlier` returns: how many of the key's last rows met the condition."""
    amount = condition.fill_null(False).cast(pl.Int64)
    start = _index - pl.col("position").clip(upper_bound=rows - 1)
    return amount.cum_sum() - (amount.cum_sum() - amount).gather(start)


def only_new(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop_nulls("row")
