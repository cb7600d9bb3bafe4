"""The anomaly model, which gives each row of features a score and a false-alarm rate."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fleetward_analytics.frames import with_steps
from fleetward_core.events import digest
from fleetward_models.forests.inputs import CLASSIFIER, CONTENT, INPUTS, with_inputs
from fleetward_models.forests.quick_forest import QuickForest

_TAIL_SHARE = 0.05
_THINNEST_TAIL = 4  # so that a few very even runs do not make every small rise an alarm
_EXPLAINED_BELOW = 0.5
# Of the false-alarm rate; any other scorer has 1. Pace varies widely in healthy work.
_PARTS = {CONTENT: 5}


@dataclass(frozen=True)
class Scorer:
    """One fitted estimator, calibrated on the highest scores that healthy runs sustained."""

    name: str
    inputs: tuple[str, ...]
    estimator: Any  # an IsolationForest or a QuickForest; the classifier's is a LogisticRegression
    typical: list[float]  # each input's median in healthy windows
    high: list[float]  # and its 95th percentile
    peaks: list[float] = field(default_factory=list)  # one for each healthy run

    def matrix(self, rows: pl.DataFrame) -> NDArray[np.float64]:
        """Returns the inputs, raised to their medians, or a forest would flag rare good values."""
        values = np.column_stack([rows[f"input_{name}"].to_numpy() for name in self.inputs])
        return np.asarray(np.maximum(values, self.typical))

    def scores(self, rows: pl.DataFrame) -> NDArray[np.float64]:
        return self.scores_of(self.matrix(rows))

    def scores_of(self, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
        if not len(matrix):
            return np.empty(0)
        distinct, position = np.unique(matrix, axis=0, return_inverse=True)
        if self.name == CLASSIFIER:
            return np.asarray(self.estimator.predict_proba(distinct)[position, 1])
        return np.asarray(self.forest.scores(distinct)[position])

    def weights(self, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns each input's share in each row's score, by how far it alone would raise it."""
        count = len(self.inputs)
        alone = np.where(np.eye(count, dtype=bool), matrix[:, np.newaxis], self.typical)
        scores = self.scores_of(np.vstack([self.typical, alone.reshape(-1, count)]))
        rises = np.maximum(scores[1:] - scores[0], 0).reshape(-1, count)
        return np.asarray(rises / np.maximum(rises.sum(axis=1, keepdims=True), 1e-9))

    def rarity(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns the share of healthy runs that ever sustain each score.

        Few runs lie in the far tail, so there the share comes from a curve fitted to those few: a
        Pareto tail that ends at the score of the worst possible inputs.
        """
        peaks, edge, shape = self._tail
        reached = 1 - np.searchsorted(peaks, scores) / len(peaks)
        return np.where(scores > edge, _TAIL_SHARE * self._headroom(scores, edge) ** shape, reached)

    def _headroom(self, scores: NDArray[np.float64], edge: float) -> NDArray[np.float64]:
        return np.clip((self._top - scores) / max(self._top - edge, 1e-9), 1e-3, 1)

    @cached_property
    def _tail(self) -> tuple[NDArray[np.float64], float, float]:
        """The sorted peaks, the score at which their tail begins, and the tail's shape."""
        peaks = np.sort(self.peaks)
        edge = float(np.quantile(peaks, 1 - _TAIL_SHARE))
        beyond = self._headroom(peaks[peaks > edge], edge)
        shape = -1 / min(np.log(beyond).mean() if len(beyond) else 0, -1 / _THINNEST_TAIL)
        return peaks, edge, shape

    @cached_property
    def forest(self) -> QuickForest:
        is_quick = isinstance(self.estimator, QuickForest)
        return self.estimator if is_quick else QuickForest.of(self.estimator)

    @cached_property
    def _top(self) -> float:
        worst = pl.DataFrame({f"input_{name}": [INPUTS[name].worst] for name in self.inputs})
        return float(self.scores(worst)[0])


@dataclass(frozen=True)
class Model:
    """A named set of scorers, with a record of the runs that they were fitted on."""

    name: str
    scorers: tuple[Scorer, ...]
    seen: frozenset[int]  # digests of the runs and groups that it was fitted on
    summary: dict[str, Any] = field(default_factory=dict)

    def has_seen(self, name: str) -> bool:
        return digest(name) in self.seen

    def part_of_rate(self, scorer: Scorer) -> float:
        """Any scorer may raise the alarm, so they share the false-alarm rate."""
        return _PARTS.get(scorer.name, 1) / sum(_PARTS.get(each.name, 1) for each in self.scorers)

    def score(self, features: pl.DataFrame) -> pl.DataFrame:
        """Adds the forests' `score`, its `drivers`, and the false-alarm rate of alarming now.

        `weight_<input>` is the input's share in the most unusual score, if that is unusual at all.
        """
        rows = with_inputs(features)
        score, weights = np.zeros(len(rows)), {name: np.zeros(len(rows)) for name in INPUTS}
        rates = {name: np.ones(len(rows)) for name in ("forest", CONTENT, CLASSIFIER)}
        for scorer in self.scorers:
            values = scorer.matrix(rows)
            scores = scorer.scores_of(values)
            rarity = scorer.rarity(scores)
            rate = np.minimum(rarity / self.part_of_rate(scorer), 1)
            if scorer.name in rates:
                rates[scorer.name] = rate
            if scorer.name == CLASSIFIER:
                continue
            if (explains := (rate < rates["forest"]) & (rarity < _EXPLAINED_BELOW)).any():
                own = dict(zip(scorer.inputs, scorer.weights(values[explains]).T, strict=True))
                for name, column in weights.items():
                    column[explains] = own.get(name, 0)
            score, rates["forest"] = np.maximum(score, scores), np.minimum(rates["forest"], rate)
        columns = [
            *(pl.Series(f"{name}_rate", rate) for name, rate in rates.items()),
            *(pl.Series(f"weight_{name}", weight) for name, weight in weights.items()),
            pl.Series("score", score),
        ]
        return with_steps(rows.hstack(columns), {"drivers": self._drivers})

    def highs(self) -> dict[str, float]:
        return {
            name: high for s in self.scorers for name, high in zip(s.inputs, s.high, strict=True)
        }

    @cached_property
    def _drivers(self) -> pl.Expr:
        """The inputs that are above nearly all healthy windows."""
        beyond = (
            pl.when(pl.col(f"input_{name}") > high).then(pl.lit(name))
            for name, high in self.highs().items()
        )
        return pl.concat_list(pl.lit(None, pl.String), *beyond).list.drop_nulls()
