"""Warns when healthy work no longer looks like the work that the model was fitted on."""

import polars as pl

from fleetward_models.forests.model import Model

TICKS = 2000  # the window, in ticks of instances at work: nearly three agent-hours
LIMIT = 0.4  # warn if this share of them is above the model's 95th percentile


class Drift:
    """Tracks how often each model input has lately been above its fitted 95th percentile."""

    def __init__(self) -> None:
        self._model: Model | None = None
        self._recent = pl.DataFrame()

    def observe(self, model: Model, healthy_ticks: pl.DataFrame) -> None:
        beyond = healthy_ticks.select(
            (pl.col(f"input_{name}") > high).alias(name) for name, high in model.highs().items()
        )
        earlier = [self._recent] if model is self._model else []
        self._model, self._recent = model, pl.concat([*earlier, beyond], rechunk=True).tail(TICKS)

    def shares(self) -> tuple[int, dict[str, float]]:
        """Returns the number of ticks observed, and each input's share above its percentile."""
        recent = self._recent
        return len(recent), recent.mean().row(0, named=True) if len(recent) else {}

    def warning(self) -> str | None:
        ticks, shares = self.shares()
        drifted = [name for name, share in shares.items() if share > LIMIT]
        if ticks < TICKS or not drifted:
            return None
        return (
            f"{', '.join(drifted)}: often above what the model was fitted on; run `fleetward train`"
        )
