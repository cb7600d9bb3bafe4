"""Notices when work with no finding no longer looks like what the model was fitted on."""

import polars as pl

from fleetward_models.learning.model import Model

_TICKS = 2000  # of instances at work: nearly three agent-hours
_LIMIT = 0.4  # of them beyond what only 5% of the model's own windows were


class Drift:
    def __init__(self) -> None:
        self._model: Model | None = None
        self._recent = pl.DataFrame()

    def observe(self, model: Model, sound_ticks: pl.DataFrame) -> None:
        beyond = sound_ticks.select(
            (pl.col(f"input_{name}") > high).alias(name) for name, high in model.highs().items()
        )
        earlier = [self._recent] if model is self._model else []
        self._model, self._recent = model, pl.concat([*earlier, beyond], rechunk=True).tail(_TICKS)

    def warning(self) -> str | None:
        recent = self._recent
        if len(recent) < _TICKS:
            return None
        drifted = [
            name for name, share in recent.mean().row(0, named=True).items() if share > _LIMIT
        ]
        if not drifted:
            return None
        return (
            f"{', '.join(drifted)}: often above what the model was fitted on; run `fleetward train`"
        )
