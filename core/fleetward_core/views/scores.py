"""An instance's anomaly score over time, and the features behind it at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ScorePoint:
    score: float
    at: float


@dataclass(frozen=True, kw_only=True)
class ModelInput:
    name: str
    value: float
    high: float  # 95% of the model's healthy runs stayed under this


@dataclass(frozen=True, kw_only=True)
class BaselineComparison:
    """A measurement beside the instance's own baseline for it."""

    name: str
    value: float | None
    usual: float | None
    unit: str  # "seconds" or "count"


@dataclass(frozen=True, kw_only=True)
class ScoreBreakdown:
    """The defaults are for a subject that has no events."""

    history: Sequence[ScorePoint] = ()
    score: float | None = None
    inputs: Sequence[ModelInput] = ()
    baselines: Sequence[BaselineComparison] = ()
