"""The few earlier rows that a rolling figure needs, kept from one batch of events to the next."""

import math

import polars as pl

_key, _received = pl.col("key"), pl.col("received_at")
_index = pl.int_range(pl.len())


class Memory:
    def __init__(self, lasts_s: float = math.inf) -> None:
        self._lasts_s = lasts_s
        self._tables: dict[str, pl.DataFrame] = {}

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
        others = rows.clear()
        if (kept := self._tables.get(table)) is not None and not rows.is_empty():
            is_fresh = _received >= rows.select(_received.min()).item() - min(
                lasts_s, self._lasts_s
            )
            is_wanted = kept["key"].is_in(rows["key"].implode())
            others = kept.filter(is_fresh & ~is_wanted)
            rows = pl.concat([kept.filter(is_fresh & is_wanted), rows])
        elif kept is not None:
            others = kept
        rows = rows.sort("key", maintain_order=True)
        first = pl.when(_key.ne_missing(_key.shift())).then(_index).forward_fill()
        last = pl.when(_key.ne_missing(_key.shift(-1))).then(_index).backward_fill()
        stays = last - _index < count
        if span_s:
            stays |= _received.gather(last) - _received <= span_s
        latest = rows.filter(stays).with_columns(row=pl.lit(None, pl.UInt32))
        self._tables[table] = pl.concat([others, latest], rechunk=True)
        return rows.with_columns(position=_index - first)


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
