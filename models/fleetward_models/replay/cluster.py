"""Computes features and replays past runs on Dask, with the same results as in one process.

Features are computed in partitions by instance, which share only their costs and their summaries
for cohorts. Outages and waits depend on all instances of a tick, so those are added in slices of
time. The rows are then partitioned by instance again, for scoring and for folding into incidents.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from heapq import heappop, heappush
from operator import attrgetter
from typing import Any

import polars as pl
from dask.sizeof import sizeof

from fleetward_analytics.features import compute_features
from fleetward_analytics.frames import by_limits
from fleetward_analytics.services import service_ticks
from fleetward_analytics.snapshots import Recording
from fleetward_core.incidents import Assessment, Incident
from fleetward_core.settings import Settings
from fleetward_models.assess import assess_instances, assess_services, with_peers
from fleetward_models.forests.model import Model
from fleetward_models.groups import assess_fleet
from fleetward_models.replay.history import History
from fleetward_models.replay.incidents import fold
from fleetward_models.replay.partitions import Rewrite, T

_PARTS_PER_THREAD = 2
_EVENTS_PER_PART = 250_000
_POINTS_PER_SLICE = 100_000

Future = Any  # Dask's

# Workers import this module too. Without a frame's size they cannot tell when to spill to disk.
sizeof.register(pl.DataFrame)(pl.DataFrame.estimated_size)  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class Cluster:
    """Submits the steps of a replay to a Dask client."""

    client: Any

    def features(self, history: History, settings: Settings) -> "DaskPartitions":
        names, _, slices = self._distribute(history, settings)
        return self._by_instance(slices, names)

    def replay(self, history: History, settings: Settings, model: Model) -> list[Incident]:
        names, recordings, slices = self._distribute(history, settings)
        fleet = [self.submit(_fleet, features, settings) for features in slices]
        endings = [self.submit(attrgetter("endings"), recording) for recording in recordings]
        of_groups = self.submit(_group_incidents, fleet, endings, settings)
        found = self._by_instance(slices, names).gather(partial(_incidents, settings, model))
        incidents = [incident for part in (*found, of_groups.result()) for incident in part]
        incidents.sort(key=lambda incident: (incident.detected_at, incident.instance))
        return [replace(incident, id=number) for number, incident in enumerate(incidents, start=1)]

    def submit(self, work: Callable[..., object], *arguments: object) -> Future:
        # `pure=False` saves Dask from hashing large frames.
        return self.client.submit(work, *arguments, pure=False)

    def _distribute(
        self, history: History, settings: Settings
    ) -> tuple[list[list[str]], list[Future], list[Future]]:
        """Returns each partition's instances and recording, and each time slice's features."""
        threads = max(sum(self.client.nthreads().values()), 1)
        count = max(_PARTS_PER_THREAD * threads, len(history.events) // _EVENTS_PER_PART)
        names = _balanced_partitions(history.events, count)
        parts = (replace(history.only(set(instances)), cluster=None) for instances in names)
        recordings = [self.submit(partial(part.recording, settings)) for part in parts]
        shared = [self.submit(attrgetter("summaries", "costs"), each) for each in recordings]
        features = DaskPartitions(self, [self.submit(_features, r, shared) for r in recordings])
        cuts = (
            features.map(partial(_between, first, last)).futures
            for first, last in _slices(pl.concat(features.gather(_instances_per_tick)), threads)
        )
        return names, recordings, [self.submit(_with_peers, cut, settings) for cut in cuts]

    def _by_instance(self, slices: list[Future], names: list[list[str]]) -> "DaskPartitions":
        picks = (partial(_rows_of, instances) for instances in names)
        return DaskPartitions(
            self,
            [
                self.submit(_joined, DaskPartitions(self, slices).map(pick).futures)
                for pick in picks
            ],
        )


@dataclass(frozen=True)
class DaskPartitions:
    """Partitions that stay on the Dask workers."""

    cluster: Cluster
    futures: list[Future]

    def map(self, rewrite: Rewrite) -> "DaskPartitions":
        return DaskPartitions(
            self.cluster, [self.cluster.submit(rewrite, part) for part in self.futures]
        )

    def gather(self, work: Callable[[pl.DataFrame], T]) -> list[T]:
        results = [self.cluster.submit(work, part) for part in self.futures]
        return list(self.cluster.client.gather(results))


def _balanced_partitions(events: pl.DataFrame, count: int) -> list[list[str]]:
    """Partitions the instances: the largest first, each to the part with the fewest events."""
    sizes = events.group_by("instance").len().sort("len", "instance", descending=True)
    parts: list[list[str]] = [[] for _ in range(max(min(count, len(sizes)), 1))]
    loads = [(0, number) for number in range(len(parts))]
    for instance, size in sizes.iter_rows():
        load, number = heappop(loads)
        parts[number].append(instance)
        heappush(loads, (load + size, number))
    return parts


def _instances_per_tick(ticks: pl.DataFrame) -> pl.DataFrame:
    return ticks.group_by("now").len()


def _slices(counts: pl.DataFrame, at_least: int) -> list[tuple[float, float]]:
    """Returns the first and the last tick of each time slice. A tick is never split."""
    size = min(_POINTS_PER_SLICE, int(counts["len"].sum()) // at_least + 1)
    ticks = counts.group_by("now").agg(pl.col("len").cast(pl.Int64).sum()).sort("now")
    slices = ticks.group_by(pl.col("len").cum_sum() // size, maintain_order=True)
    return slices.agg(first=pl.min("now"), last=pl.max("now")).drop("len").rows() or [(0, 0)]


def _features(recording: Recording, shared: Sequence[Sequence[pl.DataFrame]]) -> pl.DataFrame:
    summaries, costs = map(pl.concat, zip(*shared, strict=True))
    return compute_features(replace(recording, summaries=summaries, costs=costs))


def _between(first: float, last: float, features: pl.DataFrame) -> pl.DataFrame:
    return features.filter(pl.col("now").is_between(first, last))


def _with_peers(cuts: Sequence[pl.DataFrame], settings: Settings) -> pl.DataFrame:
    return with_peers(pl.concat(cuts), settings)


def _rows_of(instances: list[str], features: pl.DataFrame) -> pl.DataFrame:
    return features.filter(pl.col("instance").is_in(instances))


def _joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames).sort("instance", "now", maintain_order=True)


def _incidents(settings: Settings, model: Model, features: pl.DataFrame) -> list[Incident]:
    parts = by_limits(model.score(features), settings)
    return fold(
        (assessment for limits, part in parts for assessment in assess_instances(part, limits)),
        settings,
    )


def _fleet(features: pl.DataFrame, settings: Settings) -> list[Assessment]:
    return sorted(assess_fleet(features, settings.detect), key=lambda assessment: assessment.at)


def _group_incidents(
    fleet: list[list[Assessment]], endings: list[pl.DataFrame], settings: Settings
) -> list[Incident]:
    runs = pl.concat(endings)
    services = assess_services(runs, service_ticks(runs, settings.tick_s), settings)
    return fold((assessment for part in (*fleet, services) for assessment in part), settings)
