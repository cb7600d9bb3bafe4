"""The list of the detectors that assess one instance. Each module here detects one fault.

The most specific come first, because an incident takes its kind from the first that holds.
"""

from fleetward_models.detectors.base import Detector
from fleetward_models.detectors.crashed import crashed
from fleetward_models.detectors.degraded import low_output, no_tools, slow_progress
from fleetward_models.detectors.error_loop import error_loop
from fleetward_models.detectors.heartbeat import lost_heartbeat
from fleetward_models.detectors.learned import classifier, forest
from fleetward_models.detectors.loop import exact_loop, near_loop, reported_loop
from fleetward_models.detectors.lost_turn import lost_turn, refused_turn
from fleetward_models.detectors.needs_input import dialog, question
from fleetward_models.detectors.overspend import overspend
from fleetward_models.detectors.rate_limited import rate_limited
from fleetward_models.detectors.stuck import silence
from fleetward_models.detectors.teamwork import deadlock, imbalance, waiting

RULES: tuple[Detector, ...] = (
    crashed,
    lost_heartbeat,
    dialog,
    question,
    rate_limited,
    refused_turn,
    lost_turn,
    deadlock,
    overspend,
    error_loop,
    exact_loop,
    near_loop,
    reported_loop,
    silence,
    slow_progress,
    low_output,
    no_tools,
    waiting,
    imbalance,
)
LEARNED: tuple[Detector, ...] = (forest, classifier)
DETECTORS = RULES + LEARNED
