"""The interface to a partitioned frame, so that the same code runs locally and on Dask."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import polars as pl

T = TypeVar("T")

Rewrite = Callable[[pl.DataFrame], pl.DataFrame]


class Partitions(Protocol):
    """A frame in parts that each hold whole instances. It has at least one part, maybe empty."""

    def map(self, rewrite: Rewrite) -> "Partitions": ...

    def gather(self, work: Callable[[pl.DataFrame], T]) -> list[T]: ...


@dataclass(frozen=True)
class SinglePartition:
    """A whole frame as one partition, in this process."""

    frame: pl.DataFrame

    def map(self, rewrite: Rewrite) -> "SinglePartition":
        return SinglePartition(rewrite(self.frame))

    def gather(self, work: Callable[[pl.DataFrame], T]) -> list[T]:
        return [work(self.frame)]
