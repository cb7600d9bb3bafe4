"""Detects a tool call that keeps failing in the same way. Different failures do not count."""

import polars as pl

from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import IncidentKind
from fleetward_models.detectors.base import (
    Rule,
    is_repeating,
    repeating_since,
    time_for_own_dialog,
    tool,
)


def error_loop(limits: DetectSettings) -> Rule:
    return Rule(
        kind=IncidentKind.ERROR_LOOP,
        holds=is_repeating(limits) & (pl.col("failure_repeats") >= limits.error_repeats),
        evidence=pl.format(
            "`{}` failed in the same way {} times, the last {} within {} s",
            tool("failing_tool"),
            "failure_repeats",
            pl.lit(limits.error_repeats),
            pl.lit(f"{limits.error_window_s:g}"),
        ),
        confidence=0.9,
        onset_at=repeating_since("failing_since"),
        subject=pl.col("failing_tool"),
        hold_s=time_for_own_dialog(),
    )
