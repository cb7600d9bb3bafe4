"""Detects an agent that waits for a person, at a dialog or after asking a question."""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import Activity, IncidentKind
from fleetward_models.detectors.base import Rule, activity_began_at, clock, tool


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


def waits_for_person(limits: DetectSettings) -> pl.Expr:
    """Where a person allows no longer for doubt, only a quick call is put down to a dialog."""
    return pl.col("on_person") & (pl.col("open_is_quick") | (limits.unsure_s > limits.stuck_s))


def unseen_dialog(limits: DetectSettings) -> Rule:
    """No pane shows a dialog, but a call is open that would otherwise have returned."""
    return Rule(
        kind=IncidentKind.NEEDS_INPUT,
        holds=waits_for_person(limits) & (pl.col("without_step_s") > limits.unsure_s),
        evidence=pl.format(
            "its `{}` call of {} has not returned, so it probably waits for permission or an "
            "answer; its source cannot tell that from a hang",
            tool("open_tool"),
            clock(pl.col("open_since")),
        ),
        confidence=0.6,
        onset_at=pl.coalesce("own_step_at", "step_at"),
    )


def question(limits: DetectSettings) -> Rule:
    waits = is_one_of("activity", Activity.AT_PROMPT) | ~(pl.col("in_pane") | pl.col("mid_turn"))
    # Outside tmux a person is often present, and closing the session is an answer too.
    may_be_read = pl.col("asked_in_chat") & ~(pl.col("is_watched") | pl.col("said_blocked"))
    is_closed = may_be_read & is_one_of("activity", Activity.EXITED)
    return Rule(
        kind=IncidentKind.NEEDS_INPUT,
        holds=pl.col("has_asked") & (waits | pl.col("said_blocked")) & ~is_closed,
        evidence=pl.format("it asks: {}", "question").fill_null("it waits for a person's answer"),
        confidence=0.8,
        onset_at=pl.col("asked_at"),
        hold_s=pl.when("in_pane")
        .then(limits.dialog_s)
        .when(may_be_read)
        .then(limits.question_s)
        .otherwise(0.0),
    )
