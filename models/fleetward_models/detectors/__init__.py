"""Every detector, the most specific first: an incident takes its kind from the first that holds."""

from fleetward_models.detectors.base import Detector
from fleetward_models.detectors.crashed import crashed
from fleetward_models.detectors.degraded import low_output, no_tools, slow_progress
from fleetward_models.detectors.error_loop import error_loop
from fleetward_models.detectors.learned import classifier, forest
from fleetward_models.detectors.loop import exact_loop, near_loop, reported_loop
from fleetward_models.detectors.needs_input import dialog, lost_turn, question
from fleetward_models.detectors.overspend import overspend
from fleetward_models.detectors.rate_limited import rate_limited
from fleetward_models.detectors.stuck import silence

RULES: tuple[Detector, ...] = (
    crashed,
    dialog,
    question,
    rate_limited,
    lost_turn,
    overspend,
    error_loop,
    exact_loop,
    near_loop,
    reported_loop,
    silence,
    slow_progress,
    low_output,
    no_tools,
)
LEARNED: tuple[Detector, ...] = (forest, classifier)
DETECTORS = RULES + LEARNED
