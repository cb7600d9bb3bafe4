"""Detects an agent that has ended its turn by saying that its task is not done."""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import Activity, IncidentKind
from fleetward_models.detectors.base import Rule


def stopped_early(limits: DetectSettings) -> Rule:
    """A person who is present replies, or starts to type, before `unfinished_s` is over."""
    admitted_at = pl.col("admitted_at")
    return Rule(
        kind=IncidentKind.UNFINISHED,
        holds=is_one_of("activity", Activity.AT_PROMPT)
        & (admitted_at >= pl.max_horizontal("resumed_at", "work_at"))
        & (pl.col("working_children") == 0)
        & (pl.col("now") - admitted_at >= limits.unfinished_s),
        evidence=pl.format("it stopped, and said: {}", "admission").fill_null(
            "it stopped, and said that its task is not done"
        ),
        confidence=0.7,
        onset_at=admitted_at,
    )
