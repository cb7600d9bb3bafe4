"""Scores the detectors' alarms against labels and against injected faults.

A run counts once, and an alarm counts only if it falls within its label's time. Bad runs of
any cause but `natural` are scored apart, and runs with invented times add to no figure about time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from fleetward_core.incident_kinds import NO_PROGRESS
from fleetward_core.settings import Settings
from fleetward_models.detectors import all_detectors, all_rules
from fleetward_models.detectors.base import Detector
from fleetward_models.detectors.learned import forest
from fleetward_models.evaluation import intervals
from fleetward_models.evaluation.alarms import Alarms
from fleetward_models.evaluation.cross_validation import CrossValidation
from fleetward_models.evaluation.injection import FAULTS, inject
from fleetward_models.evaluation.intervals import Estimate
from fleetward_models.evaluation.labels import HEALTHY, NATURAL, Label, instances_by_source
from fleetward_models.evaluation.peers import peer_alarms
from fleetward_models.replay.history import History

ALL, RULES_ALONE, FOREST_ALONE = "all detectors", "rules alone", "forest alone"

_ACTIVE_FOR_S = 300  # after each event; a longer gap is not counted as work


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
    active_hours: float  # of the healthy runs with real times
    false_alarms_per_active_hour: Estimate | None


@dataclass(frozen=True)
class SourceScore(DetectorScore):
    """What all detectors together did on one source's runs."""

    source: str
    learned_only: int  # bad runs that the rules missed and a learned detector caught
    forest_left_out: bool


@dataclass(frozen=True)
class CauseScore:
    """What all detectors together caught of the bad runs of one cause."""

    cause: str
    caught: int
    bad: int
    caught_share: Estimate | None
    learned_only: int


@dataclass(frozen=True)
class Evaluation:
    detectors: list[DetectorScore]
    learned_only: int
    sources: list[SourceScore]  # empty if the labels name none
    causes: list[CauseScore]  # empty if every bad run is natural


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

    def __init__(self, history: History, labels: Sequence[Label], cause: str = NATURAL) -> None:
        labels = labels or [Label(name, HEALTHY, name) for name in history.horizons]
        self.labels = [x for x in labels if x.label and x.instance in history.horizons]
        self._runs = (
            history.only({label.instance for label in self.labels})
            .events.select("instance", "started_at", "received_at", "input_tokens", "output_tokens")
            .partition_by("instance", as_dict=True)
        )
        self._bad = [label for label in self.labels if label.is_bad and label.cause == cause]
        self.healthy = [label for label in self.labels if label.label == HEALTHY]
        self.timed = [label for label in self.healthy if label.has_real_times]
        self._hours = sum(self._seconds(label, label.start) for label in self.timed) / 3600
        self._active_hours = sum(map(self._active_seconds, self.timed)) / 3600

    def caught(self, found: Alarms) -> dict[Label, float]:
        """Returns the time of the first alarm in each bad run that has one."""
        return {label: min(times) for label in self._bad if (times := _within(label, found))}

    def flagged(self, found: Alarms) -> set[Label]:
        return {label for label in self.healthy if _within(label, found)}

    def score(self, detector: str, found: Alarms) -> DetectorScore:
        caught, flagged = self.caught(found).items(), len(self.flagged(found))
        timed_alarms = sum(len(_within(label, found)) for label in self.timed)
        kinds = [label.label for label, _ in caught]
        return DetectorScore(
            detector,
            len(caught),
            len(self._bad),
            intervals.share(len(caught), len(self._bad)),
            {str(label.label): kinds.count(label.label) for label in self._bad},
            flagged,
            len(self.healthy),
            intervals.share(flagged, len(self.healthy)),
            intervals.rate(timed_alarms, self._hours),
            intervals.mean([self._seconds(*pair) for pair in caught if pair[0].has_real_times]),
            intervals.mean([n for pair in caught if (n := self._tokens(*pair)) is not None]),
            self._active_hours,
            intervals.rate(timed_alarms, self._active_hours),
        )

    def _active_seconds(self, label: Label) -> float:
        """Counted from the events alone, so that no change of a detector changes it."""
        run = self._runs[label.instance,]
        times = pl.concat([run["received_at"], run["started_at"].drop_nulls()]).sort()
        return float(times.clip(label.start, label.end).diff().clip(0, _ACTIVE_FOR_S).sum())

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


def _sets() -> dict[str, Sequence[Detector]]:
    return {ALL: all_detectors(), RULES_ALONE: all_rules(), FOREST_ALONE: (forest,)}


def _within(label: Label, found: Alarms) -> list[float]:
    return [at for at in found.get(label.instance, ()) if label.covers(at)]


def evaluate(
    history: History, scorer: AlarmScorer, validation: CrossValidation, settings: Settings
) -> Evaluation:
    """Scores our detectors, together and singly, and other systems' rules."""
    singles = {d.__name__: (d,) for d in all_rules() if d(settings.detect).kind in NO_PROGRESS}
    found = validation.alarms_by_set(history, settings, _sets() | singles)
    for name, rows in peer_alarms(history.events).items():
        found[name] = dict(rows.group_by("instance").agg("at").iter_rows())

    def learned_only(part: AlarmScorer) -> int:
        return len(part.caught(found[ALL]).keys() - part.caught(found[RULES_ALONE]).keys())

    def of_source(source: str, names: set[str]) -> SourceScore:
        part = AlarmScorer(history, [label for label in scorer.labels if label.source == source])
        return SourceScore(
            **vars(part.score(ALL, found[ALL])),
            source=source,
            learned_only=learned_only(part),
            forest_left_out=not validation.has_forest_for(names),
        )

    def of_cause(cause: str) -> CauseScore:
        part = AlarmScorer(history, bad, cause)
        score = part.score(ALL, found[ALL])
        return CauseScore(cause, score.caught, score.bad, score.caught_share, learned_only(part))

    bad = [label for label in scorer.labels if label.is_bad]
    sources, causes = instances_by_source(scorer.labels), {label.cause for label in bad}
    return Evaluation(
        [scorer.score(name, alarms) for name, alarms in found.items()],
        learned_only(scorer),
        [of_source(*each) for each in sources.items()] if any(sources) else [],
        [of_cause(cause) for cause in sorted(causes)] if causes - {NATURAL} else [],
    )


def evaluate_injected(
    history: History,
    scorer: AlarmScorer,
    validation: CrossValidation,
    settings: Settings,
    seed: int,
) -> Iterator[InjectedScore]:
    """Injects faults only into runs that raise no alarm, so every alarm is due to the fault."""
    noisy = validation.alarms(history, settings)
    quiet = history.only({label.instance for label in scorer.timed} - noisy.keys())
    for fault in FAULTS:
        events, onsets = inject(quiet.events, fault, seed)
        for name, found in validation.alarms_by_set(
            history.with_events(events), settings, _sets()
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
