"""Detects an agent in a pane that is back at its prompt because its turn was cut short."""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import Activity, IncidentKind
from fleetward_models.detectors.base import PARKED_S, Rule, activity_began_at
from fleetward_models.detectors.rate_limited import is_rate_limited

_is_parked = is_one_of("activity", Activity.AT_PROMPT) & (pl.col("activity_s") >= PARKED_S)
_shows_error = pl.col("in_pane") & pl.col("pane_detail").is_not_null() & ~is_rate_limited()
_is_permanent = (
    (pl.col("pane_status").is_between(400, 499) & (pl.col("pane_status") != 408))
    | pl.col("pane_detail").str.contains("(?i)auth|log ?in|api key|billing|credit|payment")
).fill_null(False)
_error_evidence = pl.format("its turn ended on an error: {}", "pane_detail")


def lost_turn(limits: DetectSettings) -> Rule:
    """The turn ended on a transient error, or on a compaction in the middle of a task."""
    return Rule(
        kind=IncidentKind.STUCK,
        holds=_is_parked & ((_shows_error & ~_is_permanent) | pl.col("stopped_by_compaction")),
        evidence=_error_evidence.fill_null(
            "it compacted its context in mid-task, and did not go on"
        ),
        confidence=0.9,
        onset_at=activity_began_at(),
    )


def refused_turn(limits: DetectSettings) -> Rule:
    """The turn ended on an error that a retry would not fix, such as a bad key or unpaid bill."""
    return Rule(
        kind=IncidentKind.NEEDS_INPUT,
        holds=_is_parked & _shows_error & _is_permanent,
        evidence=_error_evidence,
        confidence=0.9,
        onset_at=activity_began_at(),
    )
