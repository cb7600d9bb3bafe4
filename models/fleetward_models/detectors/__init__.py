"""Every detector, the most specific first: an incident takes its kind from the first that holds."""

from fleetward_models.detectors.anomaly import anomaly
from fleetward_models.detectors.base import Detector
from fleetward_models.detectors.crashed import crashed
from fleetward_models.detectors.error_loop import error_loop
from fleetward_models.detectors.loop import exact_loop, near_loop
from fleetward_models.detectors.needs_input import dialog, lost_turn
from fleetward_models.detectors.rate_limited import rate_limited
from fleetward_models.detectors.stuck import silence

DETECTORS: tuple[Detector, ...] = (
    crashed,
    dialog,
    rate_limited,
    lost_turn,
    error_loop,
    exact_loop,
    near_loop,
    silence,
    anomaly,
)
