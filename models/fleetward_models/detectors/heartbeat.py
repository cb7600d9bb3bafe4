"""Detects a dead instance: its heartbeats stopped, or the last one reported an error.

A process that is frozen, or that holds Python's interpreter lock for minutes, looks the same.
"""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import Activity, IncidentKind
from fleetward_models.detectors.base import Rule, clock, whole

_MISSED = 3
_SLACK_S = 10

_exited = is_one_of("activity", Activity.EXITED)
_overdue_s = pl.col("now") - pl.col("beat_awaited_since") - _MISSED * pl.col("beat_s") - _SLACK_S

# How long the instance has counted as dead, or null if it does not.
dead_for_s = (
    pl.when(pl.col("was_terminated") | pl.col("in_pane"))
    .then(None)
    .when(_exited & pl.col("exit_error").is_not_null())
    .then(pl.col("now") - pl.col("beat_at"))
    .when(~_exited & (_overdue_s > 0))
    .then(_overdue_s)
)


def lost_heartbeat(limits: DetectSettings) -> Rule:
    last = clock(pl.col("beat_at"))
    return Rule(
        kind=IncidentKind.CRASHED,
        holds=dead_for_s.is_not_null(),
        evidence=pl.coalesce(
            pl.format("it ended at {} on {}", last, "exit_error"),
            pl.format(
                "no heartbeat since {}, though one is due every {} s", last, whole(pl.col("beat_s"))
            ),
        ),
        confidence=0.9,
        onset_at=pl.col("beat_at"),
    )
