"""Computes busy ratios, counts and rates over the last few minutes, from an instance's totals."""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_analytics.state.totals import PROGRESSING_S, WINDOW_S
from fleetward_core.vocabulary import AT_REST, MID_TURN, Activity

_TOOL_TYPES = ("shell", "edit", "read")


def _seconds(totals: str, until: pl.Expr) -> dict[str, pl.Expr]:
    """The totals of time, brought up to `until`. `totals` is the prefix of their columns."""
    since, activity = pl.col(f"{totals}counted_to"), f"{totals}counted_activity"
    # The clock may have been set back.
    seconds = (until - since).clip(0).fill_null(0)
    progressing_s = (pl.col(f"{totals}counted_work_at") + PROGRESSING_S - since).clip(0, seconds)
    is_busy = is_one_of(activity, *MID_TURN)
    gained = {
        "busy": seconds * is_busy,
        "idle": seconds * is_one_of(activity, *AT_REST),
        "productive": progressing_s.fill_null(0) * is_busy,
        "known": seconds * ~is_one_of(activity, Activity.UNKNOWN),
    }
    return {name: pl.col(f"{totals}total_{name}_s") + more for name, more in gained.items()}


def _gain(name: str) -> pl.Expr:
    return pl.col(f"total_{name}") - pl.col(f"earlier_total_{name}").fill_null(0)


def _of_calls(count: pl.Expr) -> pl.Expr:
    return pl.when(pl.col("total_tool_calls").is_not_null()).then(count)


def _ratio(name: str) -> pl.Expr:
    known_s = pl.col("window_known_s")
    return pl.when(known_s > 0).then((pl.col(f"window_{name}_s") / known_s).clip(0, 1))


_at_end, _at_start = _seconds("", pl.col("now")), _seconds("earlier_", pl.col("now") - WINDOW_S)
_calls = _gain("tool_calls")

SECONDS = {f"window_{name}_s": _at_end[name] - _at_start[name] for name in _at_end}
RATIOS = {f"{name}_ratio": _ratio(name) for name in ("busy", "productive", "idle")}
COUNTS = {
    **{
        f"window_{name}": _gain(name)
        for name in ("tool_calls", "messages_in", "messages_out", "checkpoints", "output_size")
    },
    "window_tool_failures": _of_calls(_gain("tool_failures")),
    **{f"window_{name}_calls": _of_calls(_gain(f"{name}_calls")) for name in _TOOL_TYPES},
    "window_other_calls": _calls - pl.sum_horizontal(_gain(f"{t}_calls") for t in _TOOL_TYPES),
    "error_rate": pl.when(_calls > 0).then(_gain("tool_failures") / _calls),
    **{
        f"{rate}_per_hour": _gain(total) * (3600 / WINDOW_S)
        for rate, total in (
            ("work", "work"),
            ("checkpoints", "checkpoints"),
            ("tokens", "tokens"),
            ("cost", "cost_usd"),
        )
    },
}
