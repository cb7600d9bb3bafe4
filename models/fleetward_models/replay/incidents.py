"""Finds the incidents that the daemon would have detected in past runs. Stores nothing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import polars as pl

from fleetward_analytics.features import compute_features
from fleetward_analytics.services import service_ticks
from fleetward_core.incidents import Assessment, Incident
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import Activity, Outcome
from fleetward_models.assess import assess, assess_services
from fleetward_models.forests.model import Model
from fleetward_models.incidents import IncidentFold
from fleetward_models.replay.history import History


def replay(history: History, settings: Settings, model: Model) -> list[Incident]:
    return fold(assess_history(history, settings, model, suspects=set()), settings)


def abandon_open_incidents(incidents: list[Incident]) -> list[Incident]:
    """Closes as abandoned the incidents that were still open when their recording stopped."""
    return [
        each if each.outcome else replace(each, outcome=Outcome.ABANDONED, closed_at=each.held_at)
        for each in incidents
    ]


def fold(assessments: Iterable[Assessment], settings: Settings) -> list[Incident]:
    """Returns the incidents, numbered by detection time. Each instance's ticks must be in order."""
    folding, incidents, last = IncidentFold(), dict[int, Incident](), dict[str, Assessment]()
    for assessment in assessments:
        before, last[assessment.instance] = last.get(assessment.instance), assessment
        missed_a_tick = before and assessment.at - before.at > 1.5 * settings.tick_s
        if before and missed_a_tick and before.activity != Activity.EXITED:
            folding.abandon(before.instance, before.at + settings.tick_s)
        incidents |= {incident.id: incident for incident in folding.step(assessment)}
    ordered = sorted(incidents.values(), key=lambda i: (i.detected_at, i.instance))
    return [replace(incident, id=number) for number, incident in enumerate(ordered, start=1)]


def assess_history(
    history: History,
    settings: Settings,
    model: Model,
    suspects: set[str] | None = None,
    on_batch: Callable[[pl.DataFrame], None] | None = None,
) -> Iterator[Assessment]:
    """Yields an assessment for each open instance, the fleet and each service, at every tick.

    `on_batch` is given each batch of scored features.
    """
    ended = []
    for recording in history.recordings(settings):
        ended.append(recording.endings)
        if len(recording.snapshots.points):
            scored = model.score(compute_features(recording))
            yield from assess(scored, settings, suspects)
            if on_batch:
                on_batch(scored)
    endings = pl.concat(ended)
    yield from assess_services(endings, service_ticks(endings, settings.tick_s), settings)
