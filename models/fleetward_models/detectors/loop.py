"""Detects an agent that repeats the same tool calls and gets the same results.

These detectors need fingerprints of the calls' arguments and results, or the client's own
report.
"""

import polars as pl

from fleetward_core.repetition import RECENT_CALLS
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import IncidentKind
from fleetward_models.detectors.base import (
    Rule,
    clock,
    is_repeating,
    labelled,
    repeating_since,
    time_for_own_dialog,
    tool,
    whole,
)

_MOSTLY = 17
_CALLS_OF_RECOVERY = 2


def exact_loop(limits: DetectSettings) -> Rule:
    since = repeating_since("cycle_since")
    what = (
        pl.when(pl.col("cycle_length") == 1)
        .then(pl.format("same `{}` call and result", tool("last_tool")))
        .otherwise(pl.format("same cycle of {} calls and results", "cycle_length"))
    )
    return Rule(
        kind=IncidentKind.LOOP,
        holds=is_repeating(limits) & (pl.col("cycle_repeats") >= limits.loop_repeats),
        evidence=pl.format(
            "{} {} times in a row; nothing new since {}{}",
            what,
            "cycle_repeats",
            clock(since),
            labelled("last command", "last_command"),
        ),
        confidence=0.95,
        onset_at=since,
        subject=pl.col("last_tool"),
        repeats=pl.col("cycle_repeats"),
        program=pl.col("last_program"),
        file=pl.col("last_file"),
        hold_s=time_for_own_dialog(),
    )


def near_loop(limits: DetectSettings) -> Rule:
    return Rule(
        kind=IncidentKind.LOOP,
        holds=is_repeating(limits) & (pl.col("stale_calls") >= limits.stale_calls),
        evidence=pl.format(
            "{} calls in a row, the last to `{}`, repeat earlier calls and results apart from "
            "counters and times; nothing new since {}{}",
            "stale_calls",
            tool("last_tool"),
            clock(repeating_since()),
            labelled("last command", "last_command"),
        ),
        confidence=0.8,
        onset_at=repeating_since(),
        subject=pl.col("last_tool"),
        repeats=pl.col("stale_calls"),
        program=pl.col("last_program"),
        file=pl.col("last_file"),
        hold_s=time_for_own_dialog(),
    )


def mostly_repeats(limits: DetectSettings) -> Rule:
    """A loop in which an odd new call keeps breaking the series that `near_loop` counts."""
    repeats = whole(pl.col("repeated_share") * RECENT_CALLS)
    is_mostly = repeats >= max(_MOSTLY, limits.stale_calls)
    return Rule(
        kind=IncidentKind.LOOP,
        holds=is_repeating(limits) & is_mostly & (pl.col("fresh_calls") < _CALLS_OF_RECOVERY),
        evidence=pl.format(
            f"{{}} of its last {RECENT_CALLS} calls repeat earlier calls and results{{}}",
            repeats,
            labelled("last command", "last_command"),
        ),
        confidence=0.7,
        onset_at=repeating_since(),
        subject=pl.col("last_tool"),
        repeats=repeats,
        hold_s=time_for_own_dialog(),
    )


def reported_loop(limits: DetectSettings) -> Rule:
    reported_at = pl.col("loop_reported_at")
    return Rule(
        kind=IncidentKind.LOOP,
        holds=is_repeating(limits) & (reported_at >= pl.col("progress_at")),
        evidence=pl.format("the client itself reported a loop at {}", clock(reported_at)),
        confidence=0.9,
        onset_at=repeating_since(),
        subject=pl.col("last_tool"),
        hold_s=time_for_own_dialog(),
    )
