"""Reimplements other systems' loop and stall rules from their descriptions, for comparison."""

import polars as pl

from fleetward_analytics.frames import is_kind, streak
from fleetward_core.events import EventKind

_at, _failed = pl.col("received_at"), pl.col("ok").eq_missing(False)


def peer_alarms(events: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Returns, for each system, a row of `instance` and `at` wherever its rules start to hold."""
    events = events.sort("instance", "received_at", maintain_order=True)
    calls = events.filter(is_kind(EventKind.TOOL_CALL))
    known = pl.col("call_exact").is_not_null()
    call = pl.when(known).then(pl.struct("instance", "call_exact").hash())
    pair = pl.when(known).then(pl.struct("instance", "call_exact", "result_exact").hash())

    four_errors = (_at - _at.shift(3) <= 300).over("instance")
    silence = events.filter((_at.shift(-1) - _at > 300).over("instance"))
    return {
        "fixed thresholds": pl.concat(
            [silence.select("instance", at=_at + 300), _onsets(calls.filter(_failed), four_errors)]
        ),
        "OpenHands' rules": _onsets(
            calls,
            _cycles(pair, 1, 4) | _cycles(pl.when(_failed).then(call), 1, 3) | _cycles(pair, 2, 3),
        ),
        "Gemini CLI's rules": _onsets(
            calls, pl.any_horizontal(_cycles(call, length, 5) for length in range(1, 6))
        ),
    }


def _cycles(key: pl.Expr, length: int, times: int) -> pl.Expr:
    return streak(key == key.shift(length)) >= length * (times - 1)


def _onsets(rows: pl.DataFrame, holds: pl.Expr) -> pl.DataFrame:
    starts = pl.col("holds") & ~pl.col("holds").shift(fill_value=False)
    return rows.with_columns(holds=holds.fill_null(False)).filter(starts).select("instance", at=_at)
