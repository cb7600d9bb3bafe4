"""The isolation forest. It is fitted at start, on windows of healthy public runs."""

from functools import cache
from importlib.resources import files

import polars as pl
from sklearn.ensemble import IsolationForest

HEALTHY_WINDOWS = "healthy_windows.csv"

# Each is 0 for the best behaviour and grows as it gets worse, so doing well is never an anomaly.
_INPUTS = {
    "repeated_share": pl.col("repeated_share"),
    "repeated_call_share": pl.col("repeated_call_share"),
    "repeated_result_share": pl.col("repeated_result_share"),
    "failure_share": pl.col("failure_share"),
    "stale_calls": pl.col("stale_calls").log1p(),
    "slowdown": pl.col("slowdown").clip(1).log(),
}


def forest_inputs(features: pl.DataFrame) -> pl.DataFrame:
    """A signal that is missing, or an agent at rest, is no evidence of trouble."""
    return features.select(
        pl.when("maybe_mid_turn").then(value).fill_null(0.0).alias(name)
        for name, value in _INPUTS.items()
    )


class Forest:
    def __init__(self, healthy: pl.DataFrame) -> None:
        # The forest finds what is rare on either side, so all that is better than typical is
        # moved to typical.
        typical = healthy.median().row(0, named=True)
        self._floor = [pl.col(name).clip(typical[name]) for name in _INPUTS]
        self._model = IsolationForest(
            n_estimators=100, max_samples=min(512, len(healthy)), random_state=0
        )
        self._model.fit(healthy.select(self._floor).to_numpy())

    def score(self, features: pl.DataFrame) -> pl.Series:
        """From 0 to 1. Typical work scores under 0.4."""
        if features.is_empty():
            return pl.Series("score", dtype=pl.Float64)
        inputs = forest_inputs(features).select(self._floor).to_numpy()
        return pl.Series("score", -self._model.score_samples(inputs))


@cache
def shipped_forest() -> Forest:
    table = (files("fleetward_models") / HEALTHY_WINDOWS).read_bytes()
    return Forest(pl.read_csv(table, comment_prefix="#"))
