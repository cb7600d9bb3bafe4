"""Detects loops in which no two rounds are equal, so that hashes do not show them."""

import polars as pl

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
)


def repeated_edit(limits: DetectSettings) -> Rule:
    """An edit that is taken back and made again, or that makes its file longer each time."""
    return Rule(
        kind=IncidentKind.LOOP,
        holds=is_repeating(limits) & (pl.col("same_edits") >= limits.loop_repeats),
        evidence=pl.format(
            "made the same edit {} times since {}, with nothing new in between{}",
            "same_edits",
            clock(pl.col("same_edits_since")),
            labelled("file", "edited_file"),
        ),
        confidence=0.85,
        onset_at=repeating_since("same_edits_since"),
        subject=pl.col("last_tool"),
        repeats=pl.col("same_edits"),
        file=pl.col("edited_file"),
        hold_s=time_for_own_dialog(),
    )


def refused_finish(limits: DetectSettings) -> Rule:
    return Rule(
        kind=IncidentKind.LOOP,
        holds=is_repeating(limits) & (pl.col("finishes") >= limits.futile_repeats),
        evidence=pl.format(
            "declared its task done with `{}` {} times since {}, with nothing new in between",
            tool("finish_tool"),
            "finishes",
            clock(pl.col("finishes_since")),
        ),
        confidence=0.85,
        onset_at=repeating_since("finishes_since"),
        subject=pl.col("finish_tool"),
        repeats=pl.col("finishes"),
        hold_s=time_for_own_dialog(),
    )


def empty_searches(limits: DetectSettings) -> Rule:
    calls = pl.col("fruitless_calls")
    mostly_empty = pl.col("empty_calls") * 2 > calls
    return Rule(
        kind=IncidentKind.LOOP,
        holds=is_repeating(limits) & (calls >= limits.fruitless_calls) & mostly_empty,
        evidence=pl.format(
            "found nothing in the {} calls since {}{}",
            calls,
            clock(pl.col("fruitless_since")),
            labelled("last command", "last_command"),
        ),
        confidence=0.8,
        onset_at=repeating_since("fruitless_since"),
        subject=pl.col("last_tool"),
        repeats=calls,
        program=pl.col("last_program"),
        hold_s=time_for_own_dialog(),
    )
