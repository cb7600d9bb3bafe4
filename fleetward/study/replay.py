"""What the live loop would have detected in files of past runs. Stores nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import polars as pl

from fleetward_analytics.frames import events_frame
from fleetward_analytics.ticks import open_ticks
from fleetward_collector.history import read_batches
from fleetward_core.incidents import Assessment, Incident
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import Activity
from fleetward_models.assess import assess
from fleetward_models.forest import Forest, shipped_forest
from fleetward_supervisor.incidents import IncidentFold

_INSTANCES_PER_BATCH = 100


@dataclass(frozen=True)
class History:
    events: pl.DataFrame
    horizons: dict[str, float]  # for each instance, when the recording of it stopped
    problems: list[str]


def load_history(paths: Sequence[Path]) -> History:
    problems, horizons = list[str](), dict[str, float]()
    frames = [events_frame([]).with_columns(id=pl.Series(dtype=pl.Int64))]
    for _, of_file in groupby(read_batches(paths, problems), key=lambda pair: pair[0]):
        instances, last_record_at = set(), 0.0
        for _, batch in of_file:
            ids = pl.Series([event.id for event in batch.events], dtype=pl.Int64)
            frames.append(events_frame(batch.events).with_columns(id=ids))
            instances |= {event.instance for event in batch.events}
            last_record_at = max([last_record_at, *(r.received_at for r in batch.records)])
        # Silence after the end of a file is the file's, not the agent's.
        horizons |= {name: max(horizons.get(name, 0), last_record_at) for name in instances}
    events = pl.concat(frames).unique("id", keep="first", maintain_order=True)
    return History(events.drop("id"), horizons, problems)


def replay(history: History, settings: Settings, forest: Forest | None = None) -> list[Incident]:
    """The incidents, numbered in order of detection."""
    fold, incidents = IncidentFold(), dict[int, Incident]()
    before: Assessment | None = None
    for assessment in _assessments(history, settings, forest or shipped_forest()):
        if before and _was_forgotten(before, assessment, settings):
            fold.abandon(before.instance, before.at + settings.tick_s)
        incidents |= {incident.id: incident for incident in fold.step(assessment)}
        before = assessment
    ordered = sorted(incidents.values(), key=lambda i: (i.detected_at, i.instance))
    return [replace(incident, id=number) for number, incident in enumerate(ordered, start=1)]


def batches(history: History, settings: Settings) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Events and the ticks to assess them at, for a few instances at a time."""
    names = sorted(history.horizons)
    for start in range(0, len(names), _INSTANCES_PER_BATCH):
        chosen = names[start : start + _INSTANCES_PER_BATCH]
        events = history.events.filter(pl.col("instance").is_in(chosen))
        yield events, open_ticks(events, history.horizons, settings)


def _assessments(history: History, settings: Settings, forest: Forest) -> Iterator[Assessment]:
    for events, ticks in batches(history, settings):
        yield from assess(events, ticks, settings.detect, forest)


def _was_forgotten(before: Assessment, after: Assessment, settings: Settings) -> bool:
    left_the_tick = (
        after.instance == before.instance and after.at - before.at > 1.5 * settings.tick_s
    )
    return left_the_tick and before.activity != Activity.EXITED
