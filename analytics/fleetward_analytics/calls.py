"""What each tool call adds to those before it: is it new, and how long has nothing been?"""

import polars as pl

from fleetward_analytics.frames import is_kind, streak
from fleetward_core.events import EventKind
from fleetward_core.settings import Detect

MAX_CYCLE = 5
RECENT_CALLS = 20  # the window of the shares
_MEMORY_S = 1800  # a call not seen for this long is new again
_FAILURE_LINGERS = 3  # calls for which a repeated failure is still the current trouble

_call, _result = pl.col("call_exact"), pl.col("result_exact")
_failed = pl.col("ok").eq_missing(False)
_same_stretch = (pl.col("instance") == pl.col("instance").shift()) & (
    pl.col("stretch") == pl.col("stretch").shift()
)


def describe_calls(timeline: pl.DataFrame, limits: Detect) -> pl.DataFrame:
    """One row for each tool call. Counts start again with each stretch: evidence is used once."""
    return (
        timeline.filter(is_kind(EventKind.TOOL_CALL))
        .pipe(_with_novelty)
        .pipe(_with_cycles)
        .pipe(_with_failures, limits)
        .select(
            "row",
            "is_work",
            "stale_calls",
            "fresh_calls",
            "cycle_length",
            "cycle_repeats",
            "failure_repeats",
            "failing_tool",
            repeated_share=_recent_share(pl.col("repeated")),
            repeated_call_share=_recent_share(pl.col("call_seen")),
            repeated_result_share=_recent_share(pl.col("result_seen")),
            failure_share=_recent_share(_failed),
            polling=_recent_polling(),
            last_tool="name",
        )
    )


def _seen_lately(*columns: str) -> pl.Expr:
    before = pl.col("at").shift().over("instance", "task", "subagent", *columns)
    return (pl.col("at") - before <= _MEMORY_S).fill_null(False)


def _with_novelty(calls: pl.DataFrame) -> pl.DataFrame:
    """Missing content is neither new nor repeated."""
    has_call, has_result = _call.is_not_null(), _result.is_not_null()
    return (
        calls.with_columns(
            call_seen=has_call & _seen_lately("call_exact"),
            result_seen=has_result & _seen_lately("result_shape"),
            pair_seen=_seen_lately("call_shape", "result_shape"),
        )
        .with_columns(
            repeated=has_call & has_result & pl.col("pair_seen"),
            new=pl.when(has_result)
            .then(~pl.col("pair_seen"))
            .otherwise(has_call & ~pl.col("call_seen")),
        )
        .with_columns(is_work=pl.col("new") | ~(pl.col("repeated") | _failed))
        .with_columns(
            stale_calls=streak(pl.col("repeated") & _same_stretch),
            fresh_calls=streak(~(pl.col("result_seen") | _failed) & _same_stretch),
        )
    )


def _with_cycles(calls: pl.DataFrame) -> pl.DataFrame:
    """The cycle of identical calls and results that has gone round most often, up to this call."""
    identity = pl.struct("instance", "stretch", "subagent", _call, _result).hash()
    key = pl.col("key")
    lengths = range(1, MAX_CYCLE + 1)
    rounds = [streak(key == key.shift(length)) // length + 1 for length in lengths]
    return (
        calls.with_columns(key=pl.when(_call.is_not_null() & _result.is_not_null()).then(identity))
        .with_columns(rounds=pl.concat_list(rounds))
        .with_columns(
            cycle_repeats=pl.col("rounds").list.max(),
            cycle_length=pl.col("rounds").list.arg_max() + 1,
        )
    )


def _with_failures(calls: pl.DataFrame, limits: Detect) -> pl.DataFrame:
    """How often the latest failure has come lately, from one call or with no success between."""
    needed = limits.error_repeats

    def recurs(known: pl.Expr, *identity: pl.Expr | str) -> pl.Expr:
        group = ["instance", "stretch", "subagent", "failed", *identity]
        earlier = pl.col("at").shift(needed - 1).over(group)
        within_window = pl.col("at") - earlier <= limits.error_window_s
        return pl.when(pl.col("failed") & known & within_window).then(
            pl.col("at").cum_count().over(group)
        )

    signature = pl.coalesce("result_shape", "call_exact")
    repeats = pl.max_horizontal(
        recurs(_call.is_not_null() & _result.is_not_null(), "call_exact", "result_shape"),
        recurs(signature.is_not_null(), "successes", "signature"),
    )

    def lingering(value: pl.Expr) -> pl.Expr:
        noted = pl.when(pl.col("repeats").is_not_null()).then(value)
        return noted.forward_fill(_FAILURE_LINGERS - 1).over("instance", "stretch")

    is_mended = ~pl.col("failed") & (_call == pl.col("failing_call"))

    return (
        calls.with_columns(failed=_failed, successes=(~_failed).cum_sum(), signature=signature)
        .with_columns(repeats=repeats)
        .with_columns(failing_call=lingering(_call))
        .with_columns(repeats=pl.when(is_mended).then(0).otherwise("repeats"))
        .with_columns(
            failure_repeats=lingering(pl.col("repeats")).fill_null(0),
            failing_tool=lingering(pl.col("name")),
        )
    )


def _recent_share(condition: pl.Expr) -> pl.Expr:
    """Out of a full window, so that the first few calls of a stretch cannot make a large share."""
    recent = condition.cast(pl.Float64).rolling_sum(RECENT_CALLS, min_samples=1)
    return recent.over("instance", "stretch") / RECENT_CALLS


def _recent_polling() -> pl.Expr:
    waits = pl.col("deliberate_wait").cast(pl.Int8).rolling_max(MAX_CYCLE, min_samples=1)
    return waits.over("instance", "stretch") > 0
