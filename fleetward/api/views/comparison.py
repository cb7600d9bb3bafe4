"""Replays the latest runs with two models, so that they can be compared on the same runs."""

import polars as pl

from fleetward.api.views.context import Scope, ViewContext
from fleetward.api.views.fleet import listed_instances
from fleetward.api.views.scores import latest_events
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting.phrases import name_of
from fleetward_core.views.models import ComparedInstance, ComparisonView, ModelResult
from fleetward_models.detectors import LEARNED
from fleetward_models.evaluation.alarms import alarms
from fleetward_models.forests.registry import ModelRegistry
from fleetward_models.replay.history import History

# The daemon does this beside its ticks. `evaluate` has no such limits.
_INSTANCES = 50
_EVENTS = 20_000


def comparison(context: ViewContext, scope: Scope) -> ComparisonView:
    """The subject is the models' names, with a comma between them."""
    registry, settings = ModelRegistry.of(context.home), context.queries.settings
    names = scope.subject.split(",")
    if len(names) != 2 or not set(names) <= set(registry.names()):  # `load` also takes any path
        raise FleetwardError("name two of the models that `fleetward models list` shows")
    known = context.queries.instance_records(scope.project)
    remote = context.queries.remote_names()
    listed = [
        row
        for row in listed_instances(context, scope, known)
        if row.tool_calls and row.instance not in remote
    ]
    frames: list[pl.DataFrame] = []
    for row in listed[:_INSTANCES]:
        if sum(map(len, frames)) < _EVENTS:
            frames.append(latest_events(context, row.instance, scope.now))
    if not sum(map(len, frames)):
        return ComparisonView(models=names, instances=[], matching=len(listed))
    features = History.of(pl.concat(frames)).features(settings)
    results: dict[str, list[ModelResult]] = {}
    for model in map(registry.load, names):
        scored = model.score(features)
        flagged = alarms(scored, settings, LEARNED)
        for name, peak in scored.group_by("instance").agg(pl.max("score")).iter_rows():
            result = ModelResult(peak=peak, flags=name in flagged, has_seen=model.has_seen(name))
            results.setdefault(name, []).append(result)
    verdicts = context.queries.database.read(
        "SELECT instance, min(verdict) AS verdict FROM incidents GROUP BY instance"  # right < wrong
    ).to_pylist()
    verdict_of = {row["instance"]: row["verdict"] for row in verdicts}
    return ComparisonView(
        models=names,
        matching=len(listed),
        instances=[
            ComparedInstance(
                instance=row.instance,
                name=name_of(row),
                verdict=verdict_of.get(row.instance),
                results=results[row.instance],
            )
            for row in listed
            if row.instance in results
        ],
    )
