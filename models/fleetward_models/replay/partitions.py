"""A large frame as parts, each with whole instances, so that work can go to where they are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import polars as pl

T = TypeVar("T")

Rewrite = Callable[[pl.DataFrame], pl.DataFrame]


class Partitions(Protocol):
    """There is always at least one, though it may have no rows."""

    def map(self, rewrite: Rewrite) -> "Partitions": ...

    def gather(self, work: Callable[[pl.DataFrame], T]) -> list[T]: ...


@dataclass(frozen=True)
class SinglePartition:
    """The one part, in this process."""

    frame: pl.DataFrame

    def map(self, rewrite: Rewrite) -> "SinglePartition":
        return SinglePartition(rewrite(self.frame))

    def gather(self, work: Callable[[pl.DataFrame], T]) -> list[T]:
        return [work(self.frame)]
