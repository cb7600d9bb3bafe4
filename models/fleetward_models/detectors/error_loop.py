"""Detects tool calls that keep failing. New failures between successes are ordinary work."""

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

_command, _error = labelled("last command", "failed_command"), labelled("error", "error_line")


def error_loop(limits: DetectSettings) -> Rule:
    # The finding lingers for a few calls, and one of those may fail in another way.
    is_latest = pl.col("failing_command").eq_missing(pl.col("failed_command"))
    return Rule(
        kind=IncidentKind.ERROR_LOOP,
        holds=is_repeating(limits) & (pl.col("failure_repeats") >= limits.error_repeats),
        evidence=pl.format(
            "`{}` failed in the same way {} times, the last {} within {} s{}{}",
            tool("failing_tool"),
            "failure_repeats",
            pl.lit(limits.error_repeats),
            pl.lit(f"{limits.error_window_s:g}"),
            labelled("last command", "failing_command"),
            pl.when(is_latest).then(_error).otherwise(pl.lit("")),
        ),
        confidence=0.9,
        onset_at=repeating_since("failing_since"),
        subject=pl.col("failing_tool"),
        repeats=pl.col("failure_repeats"),
        program=pl.when(is_latest).then("failed_program"),
        file=pl.when(is_latest).then("failed_file"),
        hold_s=time_for_own_dialog(),
    )


def lasting_failure(limits: DetectSettings) -> Rule:
    return Rule(
        kind=IncidentKind.ERROR_LOOP,
        holds=is_repeating(limits) & (pl.col("lasting_failures") >= limits.futile_repeats),
        evidence=pl.format(
            "`{}` failed {} times since {}, and nothing that was tried gave a new result{}{}",
            tool("failed_tool"),
            "lasting_failures",
            clock(pl.col("lasting_since")),
            _command,
            _error,
        ),
        confidence=0.8,
        onset_at=repeating_since("lasting_since"),
        subject=pl.col("failed_tool"),
        repeats=pl.col("lasting_failures"),
        program=pl.col("failed_program"),
        file=pl.col("failed_file"),
        hold_s=time_for_own_dialog(),
    )


def failing_calls(limits: DetectSettings) -> Rule:
    calls = pl.col("fruitless_calls")
    mostly_failed = pl.col("empty_calls") * 2 <= calls
    return Rule(
        kind=IncidentKind.ERROR_LOOP,
        holds=is_repeating(limits) & (calls >= limits.fruitless_calls) & mostly_failed,
        evidence=pl.format(
            "no success in the {} calls since {}{}{}",
            calls,
            clock(pl.col("fruitless_since")),
            _command,
            _error,
        ),
        confidence=0.8,
        onset_at=repeating_since("fruitless_since"),
        subject=pl.col("failed_tool"),
        repeats=calls,
        hold_s=time_for_own_dialog(),
    )
