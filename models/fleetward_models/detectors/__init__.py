"""The list of the detectors that assess one instance. Each module here detects one fault.

The most specific come first, because an incident takes its kind from the first that holds.
"""

from functools import cache

from fleetward_core.vocabulary import UNTIL, IncidentKind
from fleetward_models.detectors.base import Detector
from fleetward_models.detectors.crashed import crashed
from fleetward_models.detectors.degraded import low_output, no_tools, slow_progress
from fleetward_models.detectors.error_loop import error_loop, failing_calls, lasting_failure
from fleetward_models.detectors.futile import empty_searches, refused_finish, repeated_edit
from fleetward_models.detectors.heartbeat import lost_heartbeat
from fleetward_models.detectors.learned import classifier, forest
from fleetward_models.detectors.loop import exact_loop, mostly_repeats, near_loop, reported_loop
from fleetward_models.detectors.lost_turn import full_context, lost_turn, refused_turn
from fleetward_models.detectors.needs_input import dialog, question, unseen_dialog
from fleetward_models.detectors.overspend import overspend
from fleetward_models.detectors.plugins import Plugins
from fleetward_models.detectors.rate_limited import rate_limited
from fleetward_models.detectors.stuck import silence
from fleetward_models.detectors.teamwork import deadlock, imbalance, waiting
from fleetward_models.detectors.turn_loop import answer_loop, compaction_loop
from fleetward_models.detectors.unfinished import stopped_early

RULES: tuple[Detector, ...] = (
    crashed,
    lost_heartbeat,
    dialog,
    question,
    unseen_dialog,
    full_context,
    rate_limited,
    refused_turn,
    lost_turn,
    deadlock,
    overspend,
    compaction_loop,
    error_loop,
    lasting_failure,
    failing_calls,
    exact_loop,
    near_loop,
    mostly_repeats,
    repeated_edit,
    refused_finish,
    empty_searches,
    reported_loop,
    answer_loop,
    silence,
    slow_progress,
    low_output,
    no_tools,
    stopped_early,
    waiting,
    imbalance,
)
LEARNED: tuple[Detector, ...] = (forest, classifier)
DETECTORS = RULES + LEARNED

# Findings that come from outside this package have these names.
_OTHER_NAMES = (*IncidentKind, "service_shift", "unverified", UNTIL)


@cache
def installed_plugins() -> Plugins:
    """Loads them on first use, and not on import, because their modules import fleetward."""
    return Plugins(reserved={*(detector.__name__ for detector in DETECTORS), *_OTHER_NAMES})


def all_rules() -> tuple[Detector, ...]:
    """The built-in rules, and then the user's own."""
    return (*RULES, *installed_plugins().detectors)


def all_detectors() -> tuple[Detector, ...]:
    return all_rules() + LEARNED
