"""Fits a model on a user's history, and tests it against the one in use on runs kept from it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import polars as pl

from fleetward_core.settings import Settings
from fleetward_core.text import iso_time
from fleetward_models.detectors import LEARNED
from fleetward_models.evaluation.cross_validation import alarms
from fleetward_models.evaluation.examples import for_fitting, marked
from fleetward_models.evaluation.injection import inject
from fleetward_models.evaluation.labels import Label
from fleetward_models.forests.fitting import MIN_MARKED_RUNS, TooLittleHistoryError, fit, folds
from fleetward_models.forests.model import Model
from fleetward_models.replay.history import History
from fleetward_models.replay.partitions import Partitions

_HELD_OUT_ONE_IN = 4


@dataclass(frozen=True)
class HoldoutResult:
    """What the learned detectors alone do on the held-out runs."""

    caught: int
    bad: int
    flagged: int
    healthy: int

    def is_no_worse_than(self, other: "HoldoutResult") -> bool:
        return self.caught >= other.caught and self.flagged <= other.flagged


@dataclass(frozen=True)
class TrainingResult:
    model: Model
    new: HoldoutResult
    old: HoldoutResult


def train(
    history: History,
    labels: Sequence[Label],
    settings: Settings,
    in_use: Model,
    seed: int,
    now: float,
) -> TrainingResult:
    parts = marked(history, labels, settings)
    ticks = for_fitting(parts)
    is_held_out = folds(ticks, _HELD_OUT_ONE_IN, seed) == _HELD_OUT_ONE_IN - 1
    lessons = ticks.filter(~is_held_out)
    model = fit(lessons, settings, seed)
    exam = _HoldoutTest(history, parts, ticks.filter(is_held_out), settings, seed)
    result = exam.sit(model)
    if not result.healthy:
        raise TooLittleHistoryError(
            "too little history to test a model: no healthy run is left over once it is fitted"
        )
    if lessons.filter("marked_bad", "mid_turn")["run"].n_unique() >= MIN_MARKED_RUNS:
        supervised = fit(lessons, settings, seed, supervised=True)
        if (tried := exam.sit(supervised)).is_no_worse_than(result):
            model, result = supervised, tried
    healthy = lessons.filter("healthy")
    summary = {
        "trained_at": iso_time(now),
        "seed": seed,
        "runs": healthy["run"].n_unique(),
        "runs_left_out": lessons.filter(~pl.col("healthy"))["run"].n_unique(),
        "hours": round(len(healthy) * settings.tick_s / 3600, 1),
        "held_out": asdict(result),
    }
    return TrainingResult(replace(model, summary=summary), result, exam.sit(in_use))


class _HoldoutTest:
    """History may hold no trouble at all, so its healthy runs are also tried with a slow-down."""

    def __init__(
        self,
        history: History,
        parts: Partitions,
        held_out: pl.DataFrame,
        settings: Settings,
        seed: int,
    ) -> None:
        self._settings = settings
        groups = held_out["group"].unique().to_list()
        self._healthy, self._bad = (
            parts.map(partial(_runs, groups, healthy)) for healthy in (True, False)
        )
        sound = set(held_out.filter(pl.col("healthy").all().over("instance"))["instance"])
        slowed, _ = inject(history.only(sound).events, "slow-down", seed)
        self._slowed = history.with_events(slowed).parts(settings)

    def sit(self, model: Model) -> HoldoutResult:
        def count(parts: Partitions) -> tuple[int, int]:
            counts = parts.gather(partial(_flagged, model, self._settings))
            return sum(flagged for flagged, _ in counts), sum(runs for _, runs in counts)

        (caught, bad), (slow_caught, slow) = count(self._bad), count(self._slowed)
        return HoldoutResult(caught + slow_caught, bad + slow, *count(self._healthy))


def _runs(groups: list[str], healthy: bool, ticks: pl.DataFrame) -> pl.DataFrame:
    """Each run is judged by itself, as an instance that works for days has both kinds."""
    return ticks.filter(pl.col("group").is_in(groups), healthy=healthy).with_columns(instance="run")


def _flagged(model: Model, settings: Settings, ticks: pl.DataFrame) -> tuple[int, int]:
    return len(alarms(model.score(ticks), settings, LEARNED)), ticks["instance"].n_unique()
