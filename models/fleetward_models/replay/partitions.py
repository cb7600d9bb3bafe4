"""The interface to a partitioned frame, so that the same code runs locally and on Dask."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar

import polars as pl

_ROWS_AT_ONCE = 5000

T = TypeVar("T")

Rewrite = Callable[[pl.DataFrame], pl.DataFrame]


class Partitions(Protocol):
    """A frame in parts that each hold whole instances. It has at least one part, maybe empty."""

    def map(self, rewrite: Rewrite) -> "Partitions": ...

    def gather(self, work: Callable[[pl.DataFrame], T]) -> list[T]: ...


@dataclass(frozen=True)
class CompressedPartitions:
    """Partitions in this process. Only the one that is being worked on takes its full size."""

    parts: list[list[bytes]]  # each in one piece or more

    @classmethod
    def of(cls, batches: Iterable[pl.DataFrame], numbers: pl.DataFrame) -> "CompressedPartitions":
        """`numbers` has each `instance` and its `part`. There must be a batch, maybe empty."""
        parts: dict[object, list[bytes]] = {}
        for batch in batches:
            placed = batch.join(numbers, on="instance", maintain_order="left")
            for key, piece in placed.partition_by("part", as_dict=True, include_key=False).items():
                parts.setdefault(key, []).append(_compressed(piece))
        return cls(list(parts.values()) or [[_compressed(batch)]])

    def map(self, rewrite: Rewrite) -> "CompressedPartitions":
        return CompressedPartitions([[_compressed(rewrite(frame))] for frame in self._frames()])

    def gather(self, work: Callable[[pl.DataFrame], T]) -> list[T]:
        return list(map(work, self._frames()))

    def _frames(self) -> Iterator[pl.DataFrame]:
        """Joins small parts, since work on a frame has a fixed cost."""
        waiting: list[pl.DataFrame] = []
        for number, pieces in enumerate(self.parts, start=1):
            waiting += map(pl.read_ipc_stream, pieces)
            if sum(map(len, waiting)) >= _ROWS_AT_ONCE or number == len(self.parts):
                frame, waiting = pl.concat(waiting).sort("instance", maintain_order=True), []
                yield frame


def _compressed(frame: pl.DataFrame) -> bytes:
    return frame.write_ipc_stream(None, compression="zstd").getvalue()
