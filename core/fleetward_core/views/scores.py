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
    weight: float = 0  # its share in the score, if that is unusual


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
    worst_at: float | None = None  # set if the score and its inputs are of the worst moment
    usual_score: float = 0  # of work in which nothing stands out
    healthy_share: float = 1  # of healthy runs that an alarm at this score would flag
    alarm_share: float = 0  # at or under this, the score raises an alarm
    inputs: Sequence[ModelInput] = ()
    baselines: Sequence[BaselineComparison] = ()
