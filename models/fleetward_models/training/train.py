"""Fits a model on a user's history, and compares it with the one in use on held-out runs."""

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
    """The new model, with its held-out result (`new`) and that of the model in use (`old`)."""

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
    training_ticks = ticks.filter(~is_held_out)
    model = fit(training_ticks, settings, seed)
    holdout = _HoldoutTest(history, parts, ticks.filter(is_held_out), settings, seed)
    result = holdout.run(model)
    if not result.healthy:
        raise TooLittleHistoryError(
            "too little history to test a model: no healthy run is left over once it is fitted"
        )
    if training_ticks.filter("marked_bad", "mid_turn")["example"].n_unique() >= MIN_MARKED_RUNS:
        supervised = fit(training_ticks, settings, seed, supervised=True)
        if (tried := holdout.run(supervised)).is_no_worse_than(result):
            model, result = supervised, tried
    healthy = training_ticks.filter("healthy")
    summary = {
        "trained_at": iso_time(now),
        "seed": seed,
        "runs": healthy["example"].n_unique(),
        "runs_left_out": training_ticks.filter(~pl.col("healthy"))["example"].n_unique(),
        "hours": round(len(healthy) * settings.tick_s / 3600, 1),
        "held_out": asdict(result),
    }
    return TrainingResult(replace(model, summary=summary), result, holdout.run(in_use))


class _HoldoutTest:
    """Tests a model on the held-out runs.

    A history may contain no faults, so healthy runs are also tested with an injected slow-down.
    """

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
        healthy_names = set(held_out.filter(pl.col("healthy").all().over("instance"))["instance"])
        slowed, _ = inject(history.only(healthy_names).events, "slow-down", seed)
        self._slowed = history.with_events(slowed).parts(settings)

    def run(self, model: Model) -> HoldoutResult:
        def count(parts: Partitions) -> tuple[int, int]:
            counts = parts.gather(partial(_flagged, model, self._settings))
            return sum(flagged for flagged, _ in counts), sum(runs for _, runs in counts)

        (caught, bad), (slow_caught, slow) = count(self._bad), count(self._slowed)
        return HoldoutResult(caught + slow_caught, bad + slow, *count(self._healthy))


def _runs(groups: list[str], healthy: bool, ticks: pl.DataFrame) -> pl.DataFrame:
    """Treats each run as an instance, since an agent that works for days has good and bad runs."""
    chosen = ticks.filter(pl.col("group").is_in(groups), healthy=healthy)
    return chosen.with_columns(instance="example", is_main=True)


def _flagged(model: Model, settings: Settings, ticks: pl.DataFrame) -> tuple[int, int]:
    return len(alarms(model.score(ticks), settings, LEARNED)), ticks["instance"].n_unique()
