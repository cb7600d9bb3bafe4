"""Defines what a detector is, and the polars expressions that several detectors share.

A detector is a function that takes the thresholds and returns a `Rule` over the feature columns.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import Activity, IncidentKind

_PARKED_S = 5  # a client that has been at its prompt this long will not retry by itself


@dataclass(frozen=True, kw_only=True)
class Rule:
    """When a detector fires (`holds`) and what its finding then says, as polars expressions."""

    kind: IncidentKind
    holds: pl.Expr
    evidence: pl.Expr  # a sentence that a person can check
    confidence: float
    onset_at: pl.Expr = field(default_factory=lambda: pl.col("progress_at"))  # the fault's start
    hold_s: pl.Expr = field(default_factory=lambda: pl.lit(0.0))
    subject: pl.Expr = field(default_factory=lambda: pl.lit(None, pl.String))
    # For the message to the agent: how often it happened, and the program and file involved.
    repeats: pl.Expr = field(default_factory=lambda: pl.lit(None, pl.Int64))
    program: pl.Expr = field(default_factory=lambda: pl.lit(None, pl.String))
    file: pl.Expr = field(default_factory=lambda: pl.lit(None, pl.String))


Detector = Callable[[DetectSettings], Rule]


def clock(time: pl.Expr) -> pl.Expr:
    return pl.from_epoch(time.cast(pl.Int64)).dt.strftime("%H:%M:%S UTC")


def whole(number: pl.Expr) -> pl.Expr:
    return number.round().cast(pl.Int64)


def tool(column: str) -> pl.Expr:
    return pl.col(column).fill_null("tool")


def labelled(label: str, text: pl.Expr | str) -> pl.Expr:
    """A clause that quotes the agent, or nothing if that text was not sent or not stored."""
    return pl.format(f"; {label}: `{{}}`", text).fill_null("")


def repeating_since(*starts: pl.Expr | str) -> pl.Expr:
    """When the repetition began.

    `progress_at` alone can be too late, because a dialog or a progress report in a loop moves
    it.
    """
    stale_since = pl.when(pl.col("stale_calls") > 0).then("stale_since")
    return pl.min_horizontal("progress_at", stale_since, *starts)


def activity_began_at() -> pl.Expr:
    """When the activity began. Unlike `activity_since`, a gap in readings does not reset it."""
    shown_since = pl.when("in_pane").then(pl.max_horizontal("shown_since", "work_at"))
    return pl.min_horizontal("activity_since", shown_since)


def is_parked() -> pl.Expr:
    """Whether it is at its prompt for good. Unlike a screen, a turn's reported end is final."""
    has_rested = (pl.col("activity_s") >= _PARKED_S) | ~pl.col("in_pane")
    return is_one_of("activity", Activity.AT_PROMPT) & has_rested


def is_repeating(limits: DetectSettings) -> pl.Expr:
    """Whether repeated calls count as a fault now. Polling a job is allowed up to `ceiling_s`."""
    excused = pl.col("polling") & (pl.col("without_work_s") < limits.ceiling_s)
    return pl.col("maybe_mid_turn") & ~excused


def time_for_own_dialog() -> pl.Expr:
    """Seconds to hold a loop finding in a pane, in case the client opens its own loop dialog.

    Our Escape would answer that dialog.
    """
    return pl.when("in_pane").then(5.0).otherwise(0.0)
