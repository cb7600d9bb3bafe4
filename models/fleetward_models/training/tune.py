"""Sweeps the detectors' thresholds, to measure their sensitivity or to choose better values."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import ValidationError
from scipy import stats

from fleetward_core.errors import FleetwardError
from fleetward_core.events import digest
from fleetward_core.settings import DetectSettings, Settings
from fleetward_core.settings.detect import with_implied_limits
from fleetward_models.evaluation.alarms import Alarms
from fleetward_models.evaluation.cross_validation import CrossValidation
from fleetward_models.evaluation.labels import HEALTHY, NATURAL, Label
from fleetward_models.evaluation.scoring import AlarmScorer, DetectorScore
from fleetward_models.forests.model import Model
from fleetward_models.replay.history import History

# The limits that bear on whether a run counts as caught or flagged.
_LIMITS = (
    "stuck_in_pane_s", "stuck_s", "loop_repeats", "stale_calls", "error_repeats", "error_window_s",
    "degraded_s", "degraded_progress", "degraded_output", "false_alarm_rate", "anomaly_hold_s",
)  # fmt: skip
_SWEEP = (0.8, 1.25, 0.6, 1.6)  # the nearest first, as it wins a tie
_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class TuningResult:
    """The thresholds that the sweep changed, and the scores before and after."""

    changes: dict[str, float]
    before: DetectorScore  # both on the groups that the sweep did not see
    after: DetectorScore
    # Counted by group, as the runs of one task tend to change together.
    groups_better: int
    groups_worse: int

    @property
    def p_value(self) -> float:
        """The chance that as many groups would do better if the changes were of no use."""
        changed = self.groups_better + self.groups_worse
        return float(stats.binom.sf(self.groups_better - 1, changed, 0.5))

    @property
    def holds_up(self) -> bool:
        return _merit(self.after) > _merit(self.before) and self.p_value <= _SIGNIFICANCE


def sensitivity(
    history: History, scorer: AlarmScorer, validation: CrossValidation, settings: Settings
) -> Iterator[DetectorScore]:
    """Scores the detectors with each limit 10% lower and higher. A count moves by at least one."""
    for name in _LIMITS:
        for value, changed in _variants(settings, name, (0.9, 1.1)):
            yield scorer.score(f"{name} = {value:g}", validation.alarms(history, changed))


def tune(
    history: History, labels: Sequence[Label], settings: Settings, model: Model, seed: int
) -> TuningResult:
    """Sweeps one limit at a time, and keeps a change only if caught minus flagged runs rises."""
    validation = CrossValidation.fair(history, labels, settings, model, seed)
    swept, held_out = (AlarmScorer(history, part) for part in _split(labels, history, seed))
    best, changes = settings, {}
    before = after = validation.alarms(history, settings)
    merit = _merit(swept.score("", before))
    for name in _LIMITS:
        for value, changed in list(_variants(best, name, _SWEEP)):
            found = validation.alarms(history, changed)
            if (tried := _merit(swept.score("", found))) > merit:
                best, after, merit, changes[name] = changed, found, tried, value
    old, new = _merit_by_group(held_out, before), _merit_by_group(held_out, after)
    return TuningResult(
        changes,
        held_out.score("before", before),
        held_out.score("after", after),
        groups_better=len(new - old),
        groups_worse=len(old - new),
    )


def _split(labels: Sequence[Label], history: History, seed: int) -> list[list[Label]]:
    """Splits the labels by group: two thirds for the sweep and one third held out.

    Groups with bad runs and groups without are split separately, so both parts have both.
    """
    scored = (x for x in labels if x.label == HEALTHY or (x.is_bad and x.cause == NATURAL))
    known = [label for label in scored if label.instance in history.horizons]
    with_bad = {label.group for label in known if label.is_bad}
    held_out = set()
    for groups in (with_bad, {label.group for label in known} - with_bad):
        held_out |= set(sorted(groups, key=lambda group: digest(seed, group))[1::3])
    parts = [[x for x in known if (x.group in held_out) == side] for side in (False, True)]
    if not all({x.label == HEALTHY for x in part} == {True, False} for part in parts):
        raise FleetwardError("tuning needs bad runs in at least 2 groups, and healthy ones in 2")
    return parts


def _merit(score: DetectorScore) -> int:
    return score.caught - score.flagged


def _merit_by_group(scorer: AlarmScorer, found: Alarms) -> Counter[str]:
    merits = Counter(label.group for label in scorer.caught(found))
    merits.subtract(label.group for label in scorer.flagged(found))
    return merits


def _variants(
    settings: Settings, name: str, factors: Sequence[float]
) -> Iterator[tuple[float, Settings]]:
    current, is_count = (
        getattr(settings.detect, name),
        DetectSettings.model_fields[name].annotation is int,
    )
    for factor in factors:
        value = round(current * factor, 6)
        if is_count:
            value = math.floor(value) if factor < 1 else math.ceil(value)
        try:
            change = with_implied_limits({name: value})
            limits = DetectSettings.model_validate(settings.detect.model_dump() | change)
        except ValidationError:
            continue
        yield value, settings.model_copy(update={"detect": limits})
