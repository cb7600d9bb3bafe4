"""Detects an agent in a pane whose process exited uncleanly, unless we terminated it."""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import Activity, IncidentKind
from fleetward_models.detectors.base import Rule, clock


def crashed(limits: DetectSettings) -> Rule:
    exited = pl.col("in_pane") & is_one_of("activity", Activity.EXITED)
    return Rule(
        kind=IncidentKind.CRASHED,
        holds=exited & pl.col("clean_exit").eq_missing(False) & ~pl.col("was_terminated"),
        evidence=pl.format(
            "its process was gone at {}: {}",
            clock(pl.col("activity_since")),
            pl.col("pane_detail").fill_null("cause unknown"),
        ),
        confidence=0.95,
        onset_at=pl.col("activity_since"),
    )
