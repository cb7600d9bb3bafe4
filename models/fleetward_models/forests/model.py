"""The anomaly model, which gives each row of features a score and a false-alarm rate."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, product
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fleetward_core.events import digest
from fleetward_models.forests.inputs import CLASSIFIER, CONTENT, INPUTS, STEP, with_inputs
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
        # Rows compare several times as fast as bytes than with `axis=0`.
        as_bytes = np.ascontiguousarray(matrix).view(f"V{matrix[0].nbytes}").ravel()
        _, first, position = np.unique(as_bytes, return_index=True, return_inverse=True)
        distinct = matrix[first]
        if self.name == CLASSIFIER:
            return np.asarray(self.estimator.predict_proba(distinct)[position, 1])
        return np.asarray(self.forest.scores(distinct)[position])

    def weights(self, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns each input's share in each row's score, by how far it alone would raise it."""
        steps = (matrix / STEP + 1e-6).astype(int)  # a median between two steps gets the lower
        rises = np.column_stack([alone[at] for alone, at in zip(self._rises, steps.T, strict=True)])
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
    def _rises(self) -> list[NDArray[np.float64]]:
        """For each input, how far each of its values raises the score if the others are typical."""
        rises = []
        for position, name in enumerate(self.inputs):
            rows = np.zeros((round(INPUTS[name].worst / STEP) + 1, len(self.inputs)))
            rows[:, position] = np.arange(len(rows)) * STEP
            scores = self.scores_of(np.maximum(rows, self.typical))
            rises.append(np.maximum(scores - scores[0], 0))
        return rises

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
        rows = with_inputs(features, tuple(self.highs()))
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
        return rows.hstack([*columns, self._drivers(rows)])

    def highs(self) -> dict[str, float]:
        return {
            name: high for s in self.scorers for name, high in zip(s.inputs, s.high, strict=True)
        }

    def _drivers(self, rows: pl.DataFrame) -> pl.Series:
        """The inputs that are above nearly all healthy windows."""
        choice = np.zeros(len(rows), np.uint32)
        for name, high in self.highs().items():
            choice = 2 * choice + (rows[f"input_{name}"].to_numpy() > high)
        return self._driver_choices.gather(choice)

    @cached_property
    def _driver_choices(self) -> pl.Series:
        names = list(self.highs())
        choices = product((False, True), repeat=len(names))
        return pl.Series("drivers", [list(compress(names, c)) for c in choices], pl.List(pl.String))
