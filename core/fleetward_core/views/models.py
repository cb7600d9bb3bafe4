"""The Models page's view: the trained models, and how well detectors and remedies have done."""

from dataclasses import dataclass

from fleetward_core.views import View


@dataclass(frozen=True, kw_only=True)
class Catches:
    caught: int
    bad: int


@dataclass(frozen=True, kw_only=True)
class HoldoutCounts:
    """A model's result on held-out runs. Older model files have only the first four."""

    caught: int  # this and `bad` are the sums of `real` and `spliced`
    bad: int
    flagged: int
    healthy: int
    real: Catches | None = None
    spliced: Catches | None = None
    seen: int = 0  # of the held-out instances, those that the model was fitted on


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The model that was in use when another was trained, and its result on the same runs."""

    name: str
    held_out: HoldoutCounts


@dataclass(frozen=True, kw_only=True)
class ModelRow:
    """What tables show of a row of `models list --json`. The shipped model has only `runs`."""

    name: str
    in_use: bool
    problem: str | None  # why it cannot be loaded
    trained_at: str | None = None
    runs: int | None = None
    held_out: HoldoutCounts | None = None
    compared_with: Comparison | None = None


@dataclass(frozen=True, kw_only=True)
class CalibrationPoint:
    scorer: str
    score: float
    share: float  # the estimated share of healthy runs that reach this score
    seen: float  # the share of the training runs that did
    alarm_share: float  # the scorer's part of the false-alarm rate


@dataclass(frozen=True, kw_only=True)
class DriftSummary:
    ticks: int
    needed: int  # ticks, before the shares can be judged
    limit: float
    shares: dict[str, float]  # for each input, the share of ticks above its usual range


@dataclass(frozen=True, kw_only=True)
class DetectorReviews:
    detector: str
    incidents: int
    reviewed: int
    wrong: int


@dataclass(frozen=True, kw_only=True)
class RemedyCounts:
    ladder: str
    client: str | None
    action: str
    tried: int
    worked: int
    rejected: int


@dataclass(frozen=True, kw_only=True)
class ModelsView(View):
    NAME = "models"

    in_use: str
    shelf: list[ModelRow]  # every model in the registry
    alarm_share: float  # the mean of the scorers' parts of the false-alarm rate
    false_alarm_rate: float
    calibration: list[CalibrationPoint]
    drift: DriftSummary
    detectors: list[DetectorReviews]
    remedies: list[RemedyCounts]


@dataclass(frozen=True, kw_only=True)
class ModelResult:
    peak: float  # its highest score
    flags: bool  # its forests alone would open an incident
    has_seen: bool  # it was fitted on this instance


@dataclass(frozen=True, kw_only=True)
class ComparedInstance:
    instance: str
    name: str  # for people
    verdict: str | None  # a person's, on any of its incidents
    results: list[ModelResult]  # one for each model


@dataclass(frozen=True, kw_only=True)
class ComparisonView(View):
    """Two models' results on the same instances."""

    NAME = "comparison"

    models: list[str]
    matching: int  # how many instances match the filters; `instances` may have fewer
    instances: list[ComparedInstance]
