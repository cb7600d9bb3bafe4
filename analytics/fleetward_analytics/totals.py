"""Computes running totals of calls, tokens, cost and busy time, and rates over a window."""

from collections.abc import Callable
from functools import cache, partial

import polars as pl

from fleetward_analytics.column_plan import ColumnPlan, planned
from fleetward_analytics.frames import is_kind
from fleetward_analytics.scans import previous, running_sum, running_tally, scan
from fleetward_core.events import EventKind
from fleetward_core.vocabulary import MID_TURN, Activity

WINDOW_S = 300
PROGRESSING_S = 60  # an instance is progressing for this long after new work

# A call is of the first type that has a word in its tool's name.
_TOOL_TYPES = {
    "shell": ["bash", "shell", "exec", "command", "terminal", "stdin"],
    "edit": ["edit", "write", "patch", "replace", "create"],
    "read": ["read", "view", "grep", "glob", "search", "list", "fetch", "find"],
}
_OTHER_TOOL = "other"

_is_call = is_kind(EventKind.TOOL_CALL)
_tool_type = pl.coalesce(
    *(
        pl.when(pl.col("name").str.contains_any(words, ascii_case_insensitive=True)).then(
            pl.lit(name)
        )
        for name, words in _TOOL_TYPES.items()
    ),
    pl.lit(_OTHER_TOOL),
)
_is_message_in = is_kind(EventKind.PROMPT, EventKind.NUDGE)

# What each event adds. A total is null until its source has given that signal at all.
_AMOUNTS = {
    "tool_calls": pl.when(_is_call).then(1),
    "tool_failures": pl.when(_is_call).then(~pl.col("ok")),
    **{
        f"{name}_calls": pl.when(_is_call).then(pl.col("tool_type") == name)
        for name in (*_TOOL_TYPES, _OTHER_TOOL)
    },
    "messages_in": pl.when(_is_message_in).then(1),
    "messages_out": pl.when(is_kind(EventKind.TURN_ENDED, EventKind.MESSAGE)).then(1),
    "checkpoints": pl.when(is_kind(EventKind.CHECKPOINT)).then(1),
    "output_size": pl.col("output_size"),
    "tokens": pl.col("input_tokens").fill_null(0) + pl.col("output_tokens"),
    "cost_usd": pl.col("cost_usd"),
}


def _time_gained(until: pl.Expr, of_row: Callable[[str], pl.Expr]) -> dict[str, pl.Expr]:
    """Returns the busy, idle, productive and known seconds between a row and `until`."""
    since, activity = of_row("received_at"), of_row("activity")
    seconds = until - since

    def during(*activities: Activity) -> pl.Expr:
        return activity.is_in([each.value for each in activities])

    progressing_for = (of_row("work_at") + PROGRESSING_S - since).clip(0, seconds).fill_null(0)
    return {
        "busy_s": seconds * during(*MID_TURN),
        "idle_s": seconds * during(Activity.AT_PROMPT, Activity.DRAFTING),
        "productive_s": progressing_for * during(*MID_TURN),
        "known_s": seconds * ~during(Activity.UNKNOWN),
    }


def with_totals(timeline: ColumnPlan) -> ColumnPlan:
    of_previous = partial(previous, timeline)
    # The gap before a `blind` event is time that we did not watch.
    until = (
        pl.when(is_kind(EventKind.BLIND)).then(of_previous("received_at")).otherwise("received_at")
    )
    times = {
        name: gained.fill_null(0.0) for name, gained in _time_gained(until, of_previous).items()
    }
    amounts = _AMOUNTS | times | {"work": pl.col("is_work")}
    names = {f"total_{name}": name in (*times, "cost_usd") for name in amounts}
    return scan(
        timeline.with_columns(tool_type=_tool_type).with_columns(
            **{f"total_{name}": amount for name, amount in amounts.items()}
        ),
        **{
            name: (running_sum if has_fractions else running_tally)(pl.col(name))
            for name, has_fractions in names.items()
        },
    )


@planned
def brought_up_to_now(rows: ColumnPlan) -> ColumnPlan:
    """Adds the time between each row and its `now` to the totals."""
    return rows.with_columns(
        *(
            pl.col(f"total_{name}") + gained
            for name, gained in _time_gained(pl.col("now"), pl.col).items()
        )
    )


def window_figures(now: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Computes counts, ratios and rates from two frames of totals that are `WINDOW_S` apart."""
    totals = pl.col("^total_.*$")
    return (now.select(totals) - earlier.select(totals.fill_null(0))).select(_figures_of_gains())


@cache
def _figures_of_gains() -> list[pl.Expr]:
    def total(name: str) -> pl.Expr:
        return pl.col(f"total_{name}")

    def ratio(name: str) -> pl.Expr:
        return pl.when(total("known_s") > 0).then((total(name) / total("known_s")).clip(0, 1))

    calls = total("tool_calls")
    return [
        *(
            total(name).cast(pl.Int64).alias(f"window_{name}")
            for name in _AMOUNTS
            if name not in ("tokens", "cost_usd")
        ),
        ratio("busy_s").alias("busy_ratio"),
        ratio("productive_s").alias("productive_ratio"),
        ratio("idle_s").alias("idle_ratio"),
        pl.when(calls > 0).then(total("tool_failures") / calls).alias("error_rate"),
        (total("work") * 3600 / WINDOW_S).alias("work_per_hour"),
        (total("checkpoints") * 3600 / WINDOW_S).alias("checkpoints_per_hour"),
        (total("tokens") * 3600 / WINDOW_S).alias("tokens_per_hour"),
        (total("cost_usd") * 3600 / WINDOW_S).alias("cost_per_hour"),
    ]
