"""Fits a model on a user's history, and compares it with the one in use on held-out runs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import polars as pl

from fleetward_core.settings import Settings
from fleetward_core.text import iso_time
from fleetward_core.views.models import Catches, HoldoutCounts
from fleetward_models.detectors import LEARNED
from fleetward_models.evaluation.alarms import alarms
from fleetward_models.evaluation.examples import for_fitting, marked
from fleetward_models.evaluation.injection import inject
from fleetward_models.evaluation.labels import HEALTHY, NATURAL, Label
from fleetward_models.forests.fitting import MIN_MARKED_RUNS, TooLittleHistoryError, fit, folds
from fleetward_models.forests.model import Model
from fleetward_models.replay.history import History
from fleetward_models.replay.partitions import Partitions

_HELD_OUT_ONE_IN = 4


@dataclass(frozen=True)
class HoldoutResult:
    """What the learned detectors alone do on the held-out runs."""

    real: Catches
    spliced: Catches  # healthy runs with a slow-down spliced in
    flagged: int
    healthy: int
    seen: int = 0  # of the held-out instances, those that the model was fitted on

    @property
    def caught(self) -> int:
        return self.real.caught + self.spliced.caught

    def is_no_worse_than(self, other: "HoldoutResult") -> bool:
        """A real catch makes up for a spliced one, but not the other way round."""
        catches = self.real.caught >= other.real.caught and self.caught >= other.caught
        return catches and self.flagged <= other.flagged

    def counts(self) -> HoldoutCounts:
        return HoldoutCounts(caught=self.caught, bad=self.real.bad + self.spliced.bad, **vars(self))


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
    training_ticks, held_out = _split(for_fitting(parts), seed)
    model = fit(training_ticks, settings, seed)
    holdout = _HoldoutTest(history, labels, parts, held_out, settings, seed)
    result = holdout.run(model)
    if not result.healthy:
        raise TooLittleHistoryError(
            "too little history to test a model: no healthy run is left over once it is fitted"
        )
    if training_ticks.filter("marked_bad", "mid_turn")["example"].n_unique() >= MIN_MARKED_RUNS:
        supervised = fit(training_ticks, settings, seed, supervised=True)
        if (tried := holdout.run(supervised)).is_no_worse_than(result):
            model, result = supervised, tried
    healthy = training_ticks.select("example", "healthy").filter("healthy")
    old = holdout.run(in_use)
    summary = {
        "trained_at": iso_time(now),
        "seed": seed,
        "runs": healthy["example"].n_unique(),
        "runs_left_out": training_ticks.filter(~pl.col("healthy"))["example"].n_unique(),
        "hours": round(len(healthy) * settings.tick_s / 3600, 1),
        "held_out": asdict(result.counts()),
        "compared_with": {"name": in_use.name, "held_out": asdict(old.counts())},
    }
    return TrainingResult(replace(model, summary=summary), result, old)


def _split(ticks: pl.DataFrame, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Returns the ticks to fit on, and which instances and groups are held out."""
    is_held_out = folds(ticks, _HELD_OUT_ONE_IN, seed) == _HELD_OUT_ONE_IN - 1
    held_out = ticks.select("instance", "group", "healthy").filter(is_held_out).unique()
    return ticks.filter(~is_held_out), held_out


class _HoldoutTest:
    """Tests a model on the held-out runs.

    A history may contain no faults, so healthy runs are also tested with an injected slow-down.
    """

    def __init__(
        self,
        history: History,
        labels: Sequence[Label],
        parts: Partitions,
        held_out: pl.DataFrame,
        settings: Settings,
        seed: int,
    ) -> None:
        self._settings = settings
        groups = held_out["group"].unique().to_list()
        self._instances = held_out.select("instance", "group").unique().rows()
        # A rule that fires in a run labelled healthy does not make it a real bad run.
        not_real = [
            x.instance
            for x in labels
            if (x.is_bad and x.cause != NATURAL) or (x.label == HEALTHY and not (x.start or x.end))
        ]
        self._healthy = parts.map(partial(_runs, groups, [], True))
        self._bad = parts.map(partial(_runs, groups, not_real, False))
        healthy_names = set(held_out.filter(pl.col("healthy").all().over("instance"))["instance"])
        untimed = {label.instance for label in labels if not label.has_real_times}
        slowed, _ = inject(history.only(healthy_names - untimed).events, "slow-down", seed)
        self._slowed = history.with_events(slowed).parts(settings)

    def run(self, model: Model) -> HoldoutResult:
        def count(parts: Partitions) -> tuple[int, int]:
            counts = parts.gather(partial(_flagged, model, self._settings))
            return sum(flagged for flagged, _ in counts), sum(runs for _, runs in counts)

        real, spliced = (
            Catches(caught=caught, bad=bad) for caught, bad in map(count, (self._bad, self._slowed))
        )
        seen = sum(any(map(model.has_seen, names)) for names in self._instances)
        return HoldoutResult(real, spliced, *count(self._healthy), seen)


def _runs(
    groups: list[str], left_out: list[str], healthy: bool, ticks: pl.DataFrame
) -> pl.DataFrame:
    """Treats each run as an instance, since an agent that works for days has good and bad runs."""
    chosen = ticks.filter(
        pl.col("group").is_in(groups), ~pl.col("instance").is_in(left_out), healthy=healthy
    )
    return chosen.with_columns(instance="example", is_main=True)


def _flagged(model: Model, settings: Settings, ticks: pl.DataFrame) -> tuple[int, int]:
    return len(alarms(model.score(ticks), settings, LEARNED)), ticks["instance"].n_unique()
