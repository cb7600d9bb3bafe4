"""Builds the Models page's view: the trained models, and how detectors and remedies have done."""

from functools import lru_cache

import numpy as np

from fleetward.api.views.context import SINCE, Scope, ViewContext
from fleetward.api.views.fleet import IN_PERIOD
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.views import parse
from fleetward_core.views.models import (
    CalibrationPoint,
    DetectorReviews,
    DriftSummary,
    ModelRow,
    ModelsView,
    RemedyCounts,
)
from fleetward_core.vocabulary import Action, DecisionStatus, Verdict
from fleetward_models.forests import drift
from fleetward_models.forests.model import Scorer
from fleetward_models.forests.registry import ModelRegistry
from fleetward_store.journal import FALSE_ALARMS

_CURVE_POINTS = 120
_RAREST_SHOWN = 1e-5


def models(context: ViewContext, scope: Scope) -> ModelsView:
    model, limits = context.model(), context.queries.settings.detect
    chosen = context.selection(scope)
    parameters = {"since": scope.since, **chosen.parameters}
    ticks, shares = context.live.evaluator.drift.shares() if context.live else (0, {})
    return ModelsView(
        in_use=model.name,
        shelf=parse(list[ModelRow], model_rows(ModelRegistry.of(context.home))),
        alarm_share=limits.false_alarm_rate / len(model.scorers),
        false_alarm_rate=limits.false_alarm_rate,
        calibration=[
            point
            for scorer in model.scorers
            for point in _calibration(scorer, limits.false_alarm_rate * model.part_of_rate(scorer))
        ],
        drift=DriftSummary(ticks=ticks, needed=drift.TICKS, limit=drift.LIMIT, shares=shares),
        detectors=context.rows(
            DetectorReviews,
            f"""SELECT detector, count(*) AS incidents, count(verdict) AS reviewed,
                    count(*) FILTER (verdict = '{Verdict.WRONG}') AS wrong
                FROM {chosen.rows("incidents")}, unnest(detectors) AS each(detector)
                WHERE {IN_PERIOD}
                GROUP BY ALL ORDER BY incidents DESC, detector""",
            **parameters,
        ),
        remedies=context.rows(
            RemedyCounts,
            f"""SELECT ladder, client, action, count(worked) AS tried,
                    count(*) FILTER (worked) AS worked,
                    count(*) FILTER (status = '{DecisionStatus.REJECTED}') AS rejected
                FROM {chosen.rows("decisions")}
                WHERE action <> '{Action.ESCALATE}' AND created_at >= {SINCE}
                    AND (worked IS NULL OR incident_id NOT IN {FALSE_ALARMS})
                GROUP BY ALL HAVING tried + rejected > 0 ORDER BY tried DESC, ladder, action""",
            **parameters,
        ),
    )


def model_rows(registry: ModelRegistry) -> list[Row]:
    """The JSON of `models list`. Each row has whatever training summary its model file holds."""
    rows = []
    for name in registry.names():
        row: Row = {"name": name, "in_use": name == registry.in_use(), "problem": None}
        try:
            row |= _summary(registry, name)
        except FleetwardError as error:
            row["problem"] = str(error)
        rows.append(row)
    return rows


@lru_cache(maxsize=256)
def _summary(registry: ModelRegistry, name: str) -> Row:
    """Cached, because a model's file is slow to read and never changes."""
    model = registry.load(name)
    return model.summary | {"features": {scorer.name: scorer.inputs for scorer in model.scorers}}


def _calibration(scorer: Scorer, alarm_share: float) -> list[CalibrationPoint]:
    scores = np.linspace(min(scorer.peaks), 1, _CURVE_POINTS)
    peaks = np.array(scorer.peaks)
    return [
        CalibrationPoint(
            scorer=scorer.name,
            score=score,
            share=share,
            seen=float((peaks >= score).mean()),
            alarm_share=alarm_share,
        )
        for score, share in zip(scores.tolist(), scorer.rarity(scores).tolist(), strict=True)
        if share >= _RAREST_SHOWN
    ]
