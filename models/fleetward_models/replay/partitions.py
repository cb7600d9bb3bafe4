"""A large frame as parts, each with whole instances, so that work can go to where they are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import polars as pl

T = TypeVar("T")

Rewrite = Callable[[pl.DataFrame], pl.DataFrame]


class Parts(Protocol):
    """There is always at least one, though it may have no rows."""

    def map(self, rewrite: Rewrite) -> "Parts": ...

    def gather(self, work: Callable[[pl.DataFrame], T]) -> list[T]: ...


@dataclass(frozen=True)
class Whole:
    """The one part, in this process."""

    frame: pl.DataFrame

    def map(self, rewrite: Rewrite) -> "Whole":
        return Whole(rewrite(self.frame))

    def gather(self, work: Callable[[pl.DataFrame], T]) -> list[T]:
        return [work(self.frame)]
