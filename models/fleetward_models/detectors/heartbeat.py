"""Detects a dead instance: its heartbeats stopped, or the last one reported an error.

A process that is frozen, or that holds Python's interpreter lock for minutes, looks the same.
"""

import polars as pl

from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import IncidentKind
from fleetward_models.detectors.base import Rule, clock, whole


def lost_heartbeat(limits: DetectSettings) -> Rule:
    last = clock(pl.col("beat_at"))
    return Rule(
        kind=IncidentKind.CRASHED,
        holds=pl.col("dead_for_s").is_not_null(),
        evidence=pl.coalesce(
            pl.format("it ended at {} on {}", last, "exit_error"),
            pl.format(
                "no heartbeat since {}, though one is due every {} s", last, whole(pl.col("beat_s"))
            ),
        ),
        confidence=0.9,
        onset_at=pl.col("beat_at"),
    )
