"""Fits and calibrates a model. Every step is seeded, so the same history gives the same model.

The ticks that these functions take are features with their inputs, and also `group`, `example`, and
`healthy` and `marked_bad`, which say whether a tick is an example of either.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression

from fleetward_core.errors import FleetwardError
from fleetward_core.events import digest
from fleetward_core.settings import Settings
from fleetward_models.forests.inputs import CLASSIFIER, CONTENT, FORESTS, INPUTS
from fleetward_models.forests.model import Model, Scorer

MIN_RUNS = 20
MIN_MARKED_RUNS = 10

_WINDOWS_PER_RUN = 10  # the same for each, so that a few long runs do not define health
_CALIBRATION_FOLDS = 3
_ANCHOR_SHARE = 0.03
# Trees, and samples for each. The content inputs are mostly 0, so a small sample has few others.
_SIZES = {CONTENT: (100, 1024)}


class TooLittleHistoryError(FleetwardError):
    """There are too few healthy runs to fit or test a model."""


def fit(ticks: pl.DataFrame, settings: Settings, seed: int, supervised: bool = False) -> Model:
    healthy = ticks.filter("healthy")
    runs, groups = healthy.filter("mid_turn")["example"].n_unique(), healthy["group"].n_unique()
    if runs < MIN_RUNS or groups < _CALIBRATION_FOLDS:
        raise TooLittleHistoryError(
            f"too little history to fit a model: it needs {MIN_RUNS} healthy runs (or hours of "
            f"work) in {_CALIBRATION_FOLDS} groups, and has {runs} in {groups}"
        )
    marked = ticks.filter("marked_bad") if supervised else None
    peaks = held_out_peaks(healthy, marked, settings, seed)
    scorers = scorers_of(windows_of(healthy), None if marked is None else windows_of(marked), seed)
    used = healthy if marked is None else pl.concat([healthy, marked])
    names = {*used["instance"].unique(), *used["group"].unique()}
    return Model("new", calibrated(scorers, peaks), frozenset(map(digest, names)))


def windows_of(ticks: pl.DataFrame) -> pl.DataFrame:
    """Samples the model inputs at evenly spaced ticks of each run."""
    slot = (pl.int_range(pl.len()) * _WINDOWS_PER_RUN // pl.len()).over("example")
    spread = ticks.filter("mid_turn").with_columns(slot=slot)
    return spread.unique(["example", "slot"], keep="last", maintain_order=True).select("^input_.*$")


def scorers_of(healthy: pl.DataFrame, marked: pl.DataFrame | None, seed: int) -> list[Scorer]:
    scorers = []
    for name, inputs in FORESTS.items():
        trees, samples = _SIZES.get(name, (60, 256))
        forest = IsolationForest(
            n_estimators=trees, max_samples=min(samples, len(healthy)), random_state=seed
        )
        scorer = _scorer(name, inputs, forest, healthy)
        # A forest scores all that lies beyond its data alike, and ignores an input that never
        # varied. A few points scattered over the whole range make the score rise with distance.
        worst = [INPUTS[each].worst for each in inputs]
        shape = (max(int(_ANCHOR_SHARE * len(healthy)), 8), len(inputs))
        anchors = scorer.typical + np.random.default_rng(seed).random(shape) ** 4 * np.subtract(
            worst, scorer.typical
        )
        forest.fit(np.vstack([scorer.matrix(healthy), anchors]))
        scorers.append(scorer)
    if marked is not None:
        classifier = LogisticRegression(class_weight="balanced", max_iter=1000)
        scorer = _scorer(CLASSIFIER, tuple(INPUTS), classifier, healthy)
        is_marked = [False] * len(healthy) + [True] * len(marked)
        classifier.fit(scorer.matrix(pl.concat([healthy, marked])), is_marked)
        scorers.append(scorer)
    return scorers


def _scorer(name: str, inputs: tuple[str, ...], estimator: object, healthy: pl.DataFrame) -> Scorer:
    values = healthy.select(f"input_{each}" for each in inputs).to_numpy()
    typical, high = np.quantile(values, [0.5, 0.95], axis=0).tolist()
    return Scorer(name, inputs, estimator, typical, high)


def calibrated(scorers: list[Scorer], peaks: pl.DataFrame) -> tuple[Scorer, ...]:
    return tuple(replace(scorer, peaks=peaks[scorer.name].to_list()) for scorer in scorers)


def held_out_peaks(
    healthy: pl.DataFrame, marked: pl.DataFrame | None, settings: Settings, seed: int
) -> pl.DataFrame:
    """Returns each run's highest sustained scores, from scorers not fitted on its group.

    Calibration is per run because a rate per tick is useless: 1% of ticks is over a hundred
    alarms a day.
    """
    parts, fold = [], folds(healthy, _CALIBRATION_FOLDS, seed)
    marked_windows = None if marked is None else windows_of(marked)
    for number in range(_CALIBRATION_FOLDS):
        unseen = healthy.filter(fold == number)
        scorers = scorers_of(windows_of(healthy.filter(fold != number)), marked_windows, seed)
        scores = unseen.select("example", *(pl.Series(s.name, s.scores(unseen)) for s in scorers))
        lowest = {scorer.name: scores[scorer.name].min() for scorer in scorers}
        parts.append(
            scores.group_by("example", maintain_order=True).agg(
                sustained(name, settings).max().fill_null(low) for name, low in lowest.items()
            )
        )
    return pl.concat(parts)


def sustained(scorer: str, settings: Settings) -> pl.Expr:
    """The rolling minimum of a scorer's scores over the time for which its alarm must hold."""
    hold_s = 0 if scorer == CONTENT else settings.detect.anomaly_hold_s
    return pl.col(scorer).rolling_min(round(hold_s / settings.tick_s) + 1)


def folds(ticks: pl.DataFrame, count: int, seed: int) -> pl.Expr:
    """Assigns each row's group to a fold, the largest groups first to keep the folds even."""
    sizes = ticks.group_by("group").agg(pl.col("instance").n_unique()).rows()
    loads, fold_of = [0] * count, {}
    for group, size in sorted(sizes, key=lambda pair: (-pair[1], digest(seed, pair[0]))):
        fold_of[group] = loads.index(min(loads))
        loads[fold_of[group]] += size
    return pl.col("group").replace_strict(fold_of, default=0, return_dtype=pl.Int64)
