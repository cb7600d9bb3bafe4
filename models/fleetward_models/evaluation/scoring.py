"""Scores the detectors' alarms against labels and against injected faults.

A run counts once, and an alarm counts only if it falls within its label's time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from fleetward_core.incident_kinds import NO_PROGRESS
from fleetward_core.settings import Settings
from fleetward_models.detectors import DETECTORS, RULES
from fleetward_models.detectors.learned import forest
from fleetward_models.evaluation import intervals
from fleetward_models.evaluation.cross_validation import Alarms, CrossValidation
from fleetward_models.evaluation.injection import FAULTS, inject
from fleetward_models.evaluation.intervals import Estimate
from fleetward_models.evaluation.labels import HEALTHY, Label
from fleetward_models.evaluation.peers import peer_alarms
from fleetward_models.replay.history import History

ALL, RULES_ALONE, FOREST_ALONE = "all detectors", "rules alone", "forest alone"

_SETS = {ALL: DETECTORS, RULES_ALONE: RULES, FOREST_ALONE: (forest,)}


@dataclass(frozen=True)
class DetectorScore:
    """How many bad runs a detector caught, and how many healthy runs it flagged."""

    detector: str
    caught: int
    bad: int
    caught_share: Estimate | None
    caught_by_label: dict[str, int]
    flagged: int
    healthy: int  # with no labels, every run is counted here
    flagged_share: Estimate | None
    false_alarms_per_hour: Estimate | None
    seconds_after_alarm: Estimate | None  # the mean over bad runs that were caught
    tokens_after_alarm: Estimate | None


@dataclass(frozen=True)
class InjectedScore:
    """How often and how quickly a detector caught one kind of injected fault."""

    fault: str
    detector: str
    caught: int
    runs: int
    caught_share: Estimate | None
    mttd_s: Estimate | None


class AlarmScorer:
    """Compares alarms with the labels of one history."""

    def __init__(self, history: History, labels: Sequence[Label]) -> None:
        self._runs = history.events.partition_by("instance", as_dict=True)
        labels = labels or [Label(name, HEALTHY, name) for name in history.horizons]
        known = [label for label in labels if label.instance in history.horizons]
        self._bad = [label for label in known if label.is_bad]
        self.healthy = [label for label in known if label.label == HEALTHY]
        self._healthy_hours = (
            sum(self._seconds(label, label.start) for label in self.healthy) / 3600
        )

    def score(self, detector: str, found: Alarms) -> DetectorScore:
        def within(label: Label) -> list[float]:
            return [at for at in found.get(label.instance, ()) if label.covers(at)]

        caught = [(label, min(times)) for label in self._bad if (times := within(label))]
        false_alarms = [len(times) for label in self.healthy if (times := within(label))]
        kinds = [label.label for label, _ in caught]
        return DetectorScore(
            detector,
            len(caught),
            len(self._bad),
            intervals.share(len(caught), len(self._bad)),
            {str(label.label): kinds.count(label.label) for label in self._bad},
            len(false_alarms),
            len(self.healthy),
            intervals.share(len(false_alarms), len(self.healthy)),
            intervals.rate(sum(false_alarms), self._healthy_hours),
            intervals.mean([self._seconds(*pair) for pair in caught]),
            intervals.mean([n for pair in caught if (n := self._tokens(*pair)) is not None]),
        )

    def _seconds(self, label: Label, since: float | None) -> float:
        first, last = (
            self._runs[label.instance,]
            .select(pl.coalesce("started_at", "received_at").min(), pl.max("received_at"))
            .row(0)
        )
        return float(max(min(last, label.end or last) - max(first, since or first), 0))

    def _tokens(self, label: Label, since: float) -> float | None:
        run = self._runs[label.instance,].drop_nulls("output_tokens")
        after = run.filter(pl.col("received_at").is_between(since, label.end or float("inf")))
        return (
            after.select(pl.sum("input_tokens") + pl.sum("output_tokens")).item()
            if len(run)
            else None
        )


def evaluate(
    history: History, scorer: AlarmScorer, validation: CrossValidation, settings: Settings
) -> Iterator[DetectorScore]:
    """Scores our detectors, together and singly, and other systems' rules."""
    singles = {d.__name__: (d,) for d in RULES if d(settings.detect).kind in NO_PROGRESS}
    for name, found in validation.alarms_by_set(history, settings, _SETS | singles).items():
        yield scorer.score(name, found)
    for name, rows in peer_alarms(history.events).items():
        yield scorer.score(name, dict(rows.group_by("instance").agg("at").iter_rows()))


def evaluate_injected(
    history: History,
    scorer: AlarmScorer,
    validation: CrossValidation,
    settings: Settings,
    seed: int,
) -> Iterator[InjectedScore]:
    """Injects faults only into runs that raise no alarm, so every alarm is due to the fault."""
    noisy = validation.alarms(history, settings)
    quiet = history.only({label.instance for label in scorer.healthy} - noisy.keys())
    for fault in FAULTS:
        events, onsets = inject(quiet.events, fault, seed)
        for name, found in validation.alarms_by_set(
            history.with_events(events), settings, _SETS
        ).items():
            delays = [
                min(after) - onsets[instance]
                for instance, times in found.items()
                if (after := [at for at in times if at > onsets[instance]])
            ]
            share = intervals.share(len(delays), len(onsets))
            yield InjectedScore(
                fault, name, len(delays), len(onsets), share, intervals.mean(delays)
            )
