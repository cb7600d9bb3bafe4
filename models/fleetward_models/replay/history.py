"""Loads the events of past runs, from files or from the store, and computes their features."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, Self

import polars as pl

from fleetward_analytics.features import compute_features
from fleetward_analytics.frames import EVENT_COLUMNS, events_frame
from fleetward_analytics.snapshots import Recording, record_in_batches, record_ticks
from fleetward_collector.importing.files import read_batches
from fleetward_collector.importing.log_format import LogFormat
from fleetward_core.events import Origin, TelemetryEvent
from fleetward_core.records import Batch
from fleetward_core.settings import Settings
from fleetward_models.assess import with_peers
from fleetward_models.replay.partitions import CompressedPartitions, Partitions

_ROWS_PER_QUERY = 20_000
_POINTS_PER_BATCH = 10_000
_EVENTS_PER_FRAME = 1000
_EVENTS_PER_PART = 1000
_MOST_PARTS = 128  # each batch may have a piece of every part


class FeatureCluster(Protocol):
    """Computes a history's features outside this process."""

    def features(self, history: "History", settings: Settings) -> Partitions: ...


@dataclass(frozen=True)
class History:
    """The events of past runs, which replay, evaluation and training work on."""

    events: pl.DataFrame
    horizons: dict[str, float]  # for each instance, when the recording of it stopped
    problems: list[str] = field(default_factory=list)
    cluster: FeatureCluster | None = None  # None computes the features in this process

    @classmethod
    def of(cls, events: pl.DataFrame) -> Self:
        """Builds a history in which each instance's recording stops at its last event."""
        last = events.select("instance", "received_at").group_by("instance").max()
        return cls(events, dict(last.iter_rows()))

    def only(self, instances: Collection[str]) -> "History":
        horizons = {name: at for name, at in self.horizons.items() if name in instances}
        events = self.events.filter(pl.col("instance").is_in(list(horizons)))
        return History(events, horizons, cluster=self.cluster)

    def with_events(self, events: pl.DataFrame) -> "History":
        return replace(History.of(events), cluster=self.cluster)

    def parts(self, settings: Settings) -> Partitions:
        """Returns the features as partitions, on the cluster if there is one."""
        if self.cluster:
            return self.cluster.features(self, settings)
        batches = (with_peers(compute_features(r), settings) for r in self.recordings(settings))
        return CompressedPartitions.of(batches, self._part_numbers())

    def features(self, settings: Settings) -> pl.DataFrame:
        """Returns a row for each run and tick at which it was open, by instance and then time."""
        return with_peers(compute_features(self.recording(settings)), settings)

    def recording(self, settings: Settings) -> Recording:
        return record_ticks(self.events, self.horizons, settings)

    def recordings(self, settings: Settings) -> Iterator[Recording]:
        """Yields the recording in batches of whole ticks, in order of time."""
        return record_in_batches(self.events, self.horizons, settings, _POINTS_PER_BATCH)

    def _part_numbers(self) -> pl.DataFrame:
        """Instances that began together share a part, so that a batch is cut into few pieces."""
        size = max(_EVENTS_PER_PART, len(self.events) // _MOST_PARTS)
        times = self.events.select("instance", "received_at")
        sizes = times.group_by("instance").agg(pl.len(), pl.min("received_at"))
        ordered = sizes.sort("received_at", "instance")
        return ordered.select("instance", part=pl.col("len").cum_sum() // size)


class HistoryBuilder:
    """Collects a history from files' batches, as they are read."""

    def __init__(self) -> None:
        self._frames = [events_frame([]).with_columns(id=pl.Series(dtype=pl.Int64))]
        self._waiting: list[TelemetryEvent] = []
        self._instances: dict[Path, set[str]] = {}
        self._last_at: dict[Path, float] = {}

    def count_events(self) -> int:
        return sum(map(len, self._frames)) + len(self._waiting)

    def add(self, file: Path, batch: Batch) -> None:
        self._waiting += batch.events
        if len(self._waiting) >= _EVENTS_PER_FRAME:
            self.compact()
        self._instances.setdefault(file, set()).update(event.instance for event in batch.events)
        times = [r.received_at for r in batch.records] + [e.received_at for e in batch.events]
        self._last_at[file] = max([self._last_at.get(file, 0.0), *times])

    def compact(self) -> None:
        """Makes a frame of the latest events. That has a fixed cost, so small files share one."""
        if events := self._waiting:
            ids = pl.Series([event.id for event in events], dtype=pl.Int64)
            self._frames.append(events_frame(events).with_columns(id=ids))
            self._waiting = []

    def extend(self, other: "HistoryBuilder") -> None:
        self.compact()
        other.compact()
        self._frames += other._frames
        for file, instances in other._instances.items():
            self._instances.setdefault(file, set()).update(instances)
            self._last_at[file] = max(self._last_at.get(file, 0.0), other._last_at[file])

    def build(self, problems: Sequence[str] = ()) -> History:
        horizons: dict[str, float] = {}
        # The recording stops where its file ends, so later silence is not a hang.
        for file, instances in self._instances.items():
            horizons |= {
                name: max(horizons.get(name, 0), self._last_at[file]) for name in instances
            }
        self.compact()
        events = pl.concat(self._frames)
        if not (is_first := events["id"].is_first_distinct()).all():  # filtering makes a copy
            events = events.filter(is_first)
        return History(events.drop("id"), horizons, list(problems))


def load_history(paths: Sequence[Path], log_formats: Sequence[LogFormat] = ()) -> History:
    builder, problems = HistoryBuilder(), list[str]()
    for file, batch in read_batches(paths, problems, log_formats, excerpts=False):
        builder.add(file, batch)
    return builder.build(problems)


def stored_history(query: Callable[[str], bytes]) -> History:
    """Reads every agent's events from the store. `query` runs SQL and returns an Arrow stream."""
    from fleetward_store.queries import in_seconds  # with DuckDB, which files do not need

    columns = in_seconds(EVENT_COLUMNS)
    first, last = pl.read_ipc_stream(query("SELECT min(seq), max(seq) FROM events")).row(0)
    # Leaves out board tasks, which have only the supervisor's own events.
    agents = f"SELECT DISTINCT instance FROM events WHERE origin <> '{Origin.SUPERVISOR}'"
    is_agent = pl.col("instance").is_in(pl.read_ipc_stream(query(agents))["instance"].implode())
    frames = [events_frame([])]
    for start in range(first, last + 1, _ROWS_PER_QUERY) if first else ():
        among = f"seq BETWEEN {start} AND {min(start + _ROWS_PER_QUERY - 1, last)}"
        page = pl.read_ipc_stream(query(f"SELECT {columns} FROM events WHERE {among} ORDER BY seq"))
        frames.append(page.cast(frames[0].schema).filter(is_agent).rechunk())
    return History.of(pl.concat(frames))
