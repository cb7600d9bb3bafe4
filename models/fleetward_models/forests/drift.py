"""Warns when healthy work no longer looks like the work that the model was fitted on."""

import numpy as np
import polars as pl

from fleetward_models.forests.model import Model

TICKS = 2000  # the window, in ticks of instances at work: nearly three agent-hours
LIMIT = 0.4  # warn if this share of them is above the model's 95th percentile


class Drift:
    """Tracks how often each model input has lately been above its fitted 95th percentile."""

    def __init__(self) -> None:
        self._model: Model | None = None
        self._names: list[str] = []
        self._recent = np.empty((0, 0), dtype=bool)

    def observe(
        self, model: Model, ticks: pl.DataFrame, is_healthy: pl.Series | None = None
    ) -> None:
        highs = model.highs()
        columns = [ticks[f"input_{name}"].to_numpy() > high for name, high in highs.items()]
        beyond = np.column_stack(columns)
        earlier = [self._recent] if model is self._model else []
        healthy = beyond if is_healthy is None else beyond[is_healthy.to_numpy()]
        self._model, self._names = model, list(highs)
        self._recent = np.vstack([*earlier, healthy])[-TICKS:]

    def shares(self) -> tuple[int, dict[str, float]]:
        """Returns the number of ticks observed, and each input's share above its percentile."""
        recent = self._recent
        shares = recent.mean(axis=0).tolist() if len(recent) else []
        return len(recent), dict(zip(self._names, shares, strict=False))

    def warning(self) -> str | None:
        ticks, shares = self.shares()
        drifted = [name for name, share in shares.items() if share > LIMIT]
        if ticks < TICKS or not drifted:
            return None
        return (
            f"{', '.join(drifted)}: often above what the model was fitted on; run `fleetward train`"
        )
