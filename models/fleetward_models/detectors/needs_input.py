"""Detects an agent that waits for a person, at a dialog or after asking a question."""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import Activity, IncidentKind
from fleetward_models.detectors.base import Rule, activity_began_at


def dialog(limits: DetectSettings) -> Rule:
    asks = pl.format("a dialog asks: {}", "pane_detail")
    return Rule(
        kind=IncidentKind.NEEDS_INPUT,
        holds=is_one_of("activity", Activity.DIALOG) & (pl.col("activity_s") >= limits.dialog_s),
        evidence=asks.fill_null("a dialog is waiting for an answer"),
        confidence=0.95,
        onset_at=activity_began_at(),
        subject=pl.col("pane_detail"),
    )


def question(limits: DetectSettings) -> Rule:
    waits = is_one_of("activity", Activity.AT_PROMPT) | ~(pl.col("in_pane") | pl.col("mid_turn"))
    return Rule(
        kind=IncidentKind.NEEDS_INPUT,
        holds=pl.col("has_asked") & (waits | pl.col("said_blocked")),
        evidence=pl.format("it asks: {}", "question").fill_null("it waits for a person's answer"),
        confidence=0.8,
        onset_at=pl.col("asked_at"),
        hold_s=pl.when("in_pane").then(limits.dialog_s).otherwise(0.0),
    )
