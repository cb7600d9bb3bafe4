"""A detector is a function from the limits to a claim, stated as expressions over features."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from fleetward_core.settings import Detect
from fleetward_core.vocabulary import IncidentKind

PARKED_S = 5  # at its prompt for this long, a client is not about to try again by itself


@dataclass(frozen=True, kw_only=True)
class Rule:
    kind: IncidentKind
    holds: pl.Expr
    evidence: pl.Expr  # a sentence that a person can check
    confidence: float
    onset_at: pl.Expr = field(default_factory=lambda: pl.col("progress_at"))  # the fault's start
    hold_s: pl.Expr = field(default_factory=lambda: pl.lit(0.0))
    subject: pl.Expr = field(default_factory=lambda: pl.lit(None, pl.String))


Detector = Callable[[Detect], Rule]


def clock(time: pl.Expr) -> pl.Expr:
    return pl.from_epoch(time.cast(pl.Int64)).dt.strftime("%H:%M:%S UTC")


def whole(number: pl.Expr) -> pl.Expr:
    return number.round().cast(pl.Int64)


def tool(column: str) -> pl.Expr:
    return pl.col(column).fill_null("tool")


def repeating_since(*starts: pl.Expr | str) -> pl.Expr:
    """`progress_at` alone can be too late: a dialog or a report of progress in a loop moves it."""
    stale_since = pl.when(pl.col("stale_calls") > 0).then("stale_since")
    return pl.min_horizontal("progress_at", stale_since, *starts)


def activity_began_at() -> pl.Expr:
    """Unlike `activity_since`, it reaches back over a time in which the pane was not read."""
    shown_since = pl.when("in_pane").then(pl.max_horizontal("shown_since", "work_at"))
    return pl.min_horizontal("activity_since", shown_since)


def is_repeating(limits: Detect) -> pl.Expr:
    """Whether repeated calls are trouble now. Polling a job is not, up to the ceiling."""
    excused = pl.col("polling") & (pl.col("without_work_s") < limits.ceiling_s)
    return pl.col("maybe_mid_turn") & ~excused


def time_for_own_dialog() -> pl.Expr:
    """A client may be about to ask about the loop itself, and Escape would answer it."""
    return pl.when("in_pane").then(5.0).otherwise(0.0)
