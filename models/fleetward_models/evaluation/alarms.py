"""Finds when detectors would have raised an alarm. It needs nothing that fits a model."""

from collections.abc import Sequence

import polars as pl

from fleetward_analytics.frames import by_limits
from fleetward_core.incident_kinds import NO_PROGRESS
from fleetward_core.settings import Settings
from fleetward_models.assess import assess_instances
from fleetward_models.detectors.base import Detector
from fleetward_models.replay.incidents import fold

Alarms = dict[str, list[float]]  # each instance's alarm times, in order


def alarms(scored: pl.DataFrame, settings: Settings, detectors: Sequence[Detector]) -> Alarms:
    """Returns when incidents of kind stuck, loop, error_loop or degraded would have opened."""
    found: Alarms = {}
    for limits, part in by_limits(scored, settings):
        for incident in fold(assess_instances(part, limits, detectors, set()), settings):
            if incident.kind in NO_PROGRESS:
                found.setdefault(incident.instance, []).append(incident.detected_at)
    return found
