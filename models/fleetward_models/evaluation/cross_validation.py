"""Runs the detectors over past runs, never scoring a run with a model that was fitted on it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import polars as pl

from fleetward_core.errors import FleetwardError
from fleetward_core.settings import Settings
from fleetward_models.detectors import all_detectors
from fleetward_models.detectors.base import Detector
from fleetward_models.evaluation.alarms import Alarms, alarms
from fleetward_models.evaluation.examples import examples
from fleetward_models.evaluation.labels import HEALTHY, Label, instances_by_source
from fleetward_models.forests.fitting import TooLittleHistoryError, fit, folds
from fleetward_models.forests.model import Model
from fleetward_models.replay.history import History

FOLDS = 5

_NO_FOREST = Model("none", (), frozenset())


@dataclass(frozen=True)
class CrossValidation:
    """Assigns each instance to a model that was not fitted on it."""

    models: list[tuple[Model, set[str]]]  # each model, with the instances that it may score

    @classmethod
    def fair(
        cls,
        history: History,
        labels: Sequence[Label],
        settings: Settings,
        model: Model,
        seed: int,
        never_fit: Collection[str] = (),
    ) -> Self:
        """Uses `model` if it was fitted on none of these runs, or else refits one for each fold."""
        names, barred = set(history.horizons), _instances_of(never_fit, labels)
        if not any(map(model.has_seen, names | {label.group for label in labels})):
            return cls([(model, names)])
        ticks = _examples(history, labels, settings, barred)
        fold_of_row = folds(ticks, FOLDS, seed)
        try:
            return cls(
                [
                    (fit(ticks.filter(fold_of_row != number), settings, seed), unseen)
                    for number in range(FOLDS)
                    if (unseen := set(ticks.filter(fold_of_row == number)["instance"]))
                ]
            )
        except TooLittleHistoryError:
            return cls([(_NO_FOREST, names)])

    @classmethod
    def by_source(
        cls,
        history: History,
        labels: Sequence[Label],
        settings: Settings,
        seed: int,
        never_fit: Collection[str] = (),
    ) -> Self:
        """Fits a model for each source on the others, less any group that they share with it."""
        labels = [label for label in labels if label.instance in history.horizons]
        sources = instances_by_source([label for label in labels if label.label])
        if len(sources) < 2:
            raise FleetwardError(
                "holding out a source needs labelled runs of at least 2: "
                "add a `source` column, or give --labels once for each source"
            )
        ticks = _examples(history, labels, settings, _instances_of(never_fit, labels))
        healthy, models = ticks.filter("healthy"), []
        for source, names in sources.items():
            of_source = [label for label in labels if label.source == source]
            others = healthy.filter(
                ~pl.col("group").is_in([label.group for label in of_source]),
                ~pl.col("instance").is_in([label.instance for label in of_source]),
            )
            try:
                models.append((fit(others, settings, seed), names))
            except TooLittleHistoryError:
                models.append((_NO_FOREST, names))
        return cls(models)

    @property
    def has_forest(self) -> bool:
        return any(model.scorers for model, _ in self.models)

    def has_forest_for(self, instances: Collection[str]) -> bool:
        return all(model.scorers for model, names in self.models if not names.isdisjoint(instances))

    def alarms(self, history: History, settings: Settings) -> Alarms:
        return self.alarms_by_set(history, settings, {"": all_detectors()})[""]

    def alarms_by_set(
        self, history: History, settings: Settings, sets: Mapping[str, Sequence[Detector]]
    ) -> dict[str, Alarms]:
        parts = history.parts(settings).gather(partial(self._alarms_in_part, settings, sets))
        return {
            name: dict(sorted(pair for part in parts for pair in part[name].items()))
            for name in sets
        }

    def _alarms_in_part(
        self, settings: Settings, sets: Mapping[str, Sequence[Detector]], features: pl.DataFrame
    ) -> dict[str, Alarms]:
        scored = self.scored(features)
        return {name: alarms(scored, settings, detectors) for name, detectors in sets.items()}

    def scored(self, features: pl.DataFrame) -> pl.DataFrame:
        return pl.concat(
            model.score(features.filter(pl.col("instance").is_in(list(names))))
            for model, names in self.models
        )


def _instances_of(sources: Collection[str], labels: Sequence[Label]) -> set[str]:
    known = instances_by_source(labels)
    for source in sources:
        if source not in known:
            names = ", ".join(filter(None, known)) or "none"
            raise FleetwardError(f"there is no source {source!r}; the labels name {names}")
    return {name for source in sources for name in known[source]}


def _examples(
    history: History, labels: Sequence[Label], settings: Settings, barred: Collection[str]
) -> pl.DataFrame:
    """If any whole runs are labelled healthy, no others are fitted on. Nor are the barred ones."""
    usable = ~pl.col("instance").is_in(list(barred))
    if vouched := [x.instance for x in labels if x.label == HEALTHY and not (x.start or x.end)]:
        usable &= pl.col("instance").is_in(vouched)
    return examples(history, labels, settings).with_columns(pl.col("healthy") & usable)
