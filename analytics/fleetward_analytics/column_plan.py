"""Caches a chain of polars `with_columns` steps, so that its expressions are built only once.

A tick's frames are small, so building the expressions would cost more than evaluating them.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache, cached_property, wraps
from typing import Any, Self

import polars as pl

BEFORE = "before"  # a struct column: the instance's last earlier row, where rows have a past

_EARLIER = f"{BEFORE}."
_AS_WRITTEN = pl.QueryOptFlags.none(simplify_expression=True)


@dataclass(frozen=True)
class ColumnPlan:
    """Records `with_columns` calls in place of a frame, to be applied to real frames later."""

    has_past: bool
    added: tuple[tuple[pl.Expr, ...], ...] = ()

    def with_columns(self, *columns: pl.Expr, **named: pl.Expr) -> Self:
        step = (*columns, *(column.alias(name) for name, column in named.items()))
        return replace(self, added=(*self.added, step))

    def pipe(self, stage: Callable[..., Self], *arguments: Any, **named: Any) -> Self:
        return stage(self, *arguments, **named)

    def before(self, name: str) -> pl.Expr:
        """A column's value in the instance's last earlier row."""
        # Not `struct.field`: in a branch of `when`, polars would filter every field of the struct.
        return pl.col(_EARLIER + name) if self.has_past else pl.lit(None)

    @cached_property
    def earlier_columns(self) -> list[str]:
        """The columns that the plan reads through `before`."""
        read = {name for step in self.added for each in step for name in each.meta.root_names()}
        return sorted(name for name in read if name.startswith(_EARLIER))


def planned(stage: Callable[..., ColumnPlan]) -> Callable[..., pl.DataFrame]:
    """Turns a function of a `ColumnPlan` into a function of a frame.

    The decorated function runs once for each set of arguments, and its plan is cached.
    """

    @cache
    def plan(has_past: bool, *arguments: Hashable) -> ColumnPlan:
        return stage(ColumnPlan(has_past), *arguments)

    @wraps(stage)
    def run(rows: pl.DataFrame, *arguments: Hashable) -> pl.DataFrame:
        steps = plan(BEFORE in rows, *arguments)
        if steps.earlier_columns:
            past = rows[BEFORE].struct.unnest()
            rows = rows.hstack(
                [past[name.removeprefix(_EARLIER)].alias(name) for name in steps.earlier_columns]
            )
        query = rows.lazy()
        for columns in steps.added:
            query = query.with_columns(columns)
        return query.drop(steps.earlier_columns).collect(
            engine="in-memory", optimizations=_AS_WRITTEN
        )

    return run
