"""Computes the timeline's columns for how fast an instance gets answers from its model.

Only finished waits are measured: one that is still going on may end in a long, good answer.
"""

from functools import cache

import polars as pl

from fleetward_analytics.column_plan import ColumnPlan, planned
from fleetward_analytics.frames import is_answer, is_kind, moment
from fleetward_analytics.onsets import with_onsets
from fleetward_analytics.rolling_buffer import RollingBuffer, back, only_new
from fleetward_analytics.scans import (
    beside,
    carried,
    filled,
    latest_time,
    previous,
    running_sum,
    scan,
)
from fleetward_core.events import EventKind
from fleetward_core.settings import DetectSettings

_CALL_TOKENS = 100  # a call takes about as long to start as this many tokens take to come
_READ_PER_WRITTEN = 50  # a model that caches nothing reads about this much faster than it writes
_FEW, _SEVERAL = 5, 10

_wait, _at = pl.col("wait_s"), pl.col("at")
# Tasks are placed far apart on one time axis, so that no rolling window spans two of them.
_task_offset = (pl.col("position") == 0).cum_sum().cast(pl.Int64) * 2**43
_time_ms = (_task_offset + moment("received_at").cast(pl.Int64)).alias("time_ms")


def with_samples(timeline: ColumnPlan) -> ColumnPlan:
    """Adds each event's samples. Waits exclude time between turns, at dialogs and in tools."""
    is_call = is_kind(EventKind.TOOL_CALL)
    timeline = scan(timeline, answer_or_call_at=latest_time(is_answer() | is_call))
    began_at = pl.max_horizontal(previous(timeline, "answer_or_call_at"), "turn_started_at")
    read = pl.col("input_tokens").fill_null(0) / _READ_PER_WRITTEN
    lasted = pl.col("occurred_at") - pl.col("started_at")
    # The first span that we see of a run is also where its turn seems to start.
    wait_s = pl.when(began_at < _at).then(_at - began_at).otherwise(lasted)
    timeline = (
        timeline.with_columns(
            wait_s=pl.when(is_answer()).then(wait_s),
            tool_s=pl.when(is_call).then(lasted),
            answered_tokens=pl.when(is_answer()).then(pl.col("output_tokens") + _CALL_TOKENS),
        )
        .pipe(scan, waited_s=running_sum(_wait.fill_null(0)))
        .pipe(
            scan,
            waited_by_work=carried(pl.col("is_work"), pl.col("waited_s")),
            work_by_answer=carried(is_answer(), pl.col("total_work")),
            calls_by_answer=carried(is_answer(), pl.col("total_tool_calls")),
        )
    )

    def gained(condition: pl.Expr, total: str) -> pl.Expr:
        return pl.when(condition).then(pl.col(total) - previous(timeline, total).fill_null(0))

    return timeline.with_columns(
        token_s=(_wait / pl.col("answered_tokens")).clip(1e-4),
        read_token_s=(_wait / (pl.col("answered_tokens") + read)).clip(1e-5),
        work_gap_s=gained(pl.col("is_work") & (pl.col("waited_s") > 0), "waited_by_work"),
        work_per_answer=gained(is_answer(), "work_by_answer"),
        calls_per_answer=gained(is_answer(), "calls_by_answer"),
    )


def with_recent_pace(
    timeline: pl.DataFrame, limits: DetectSettings, buffer: RollingBuffer
) -> pl.DataFrame:
    """Adds medians over the last few answers, and sums over the last `degraded_s`."""
    rows = timeline.select(
        "row", "received_at", "at", "wait_s", "token_s", "read_token_s", "answered_tokens",
        "work_per_answer", "calls_per_answer", "usual_work_gap_s",
        key=pl.struct("instance_key", "task").hash(),
    ).drop_nulls("wait_s")  # fmt: skip
    span_s = limits.degraded_s

    def facts() -> pl.DataFrame:
        answers = buffer.with_earlier("answers", rows, _SEVERAL, span_s)
        return only_new(answers.with_columns(_time_ms).select("row", **_pace(span_s)))

    paced = _forward_filled(beside(timeline, buffer.unless_empty(rows, "answers", facts)), span_s)
    return with_onsets(paced)


@planned
def _forward_filled(timeline: ColumnPlan, span_s: float) -> ColumnPlan:
    begins = pl.col("new_task")
    timeline = scan(timeline, **{name: filled(pl.col(name), begins) for name in _pace(span_s)})
    is_full = pl.when(_wait.is_not_null()).then(_at - pl.col("task_began_at") >= span_s)
    return scan(timeline, span_is_full=filled(is_full, begins))


@cache
def _pace(span_s: float) -> dict[str, pl.Expr]:
    position, tokens = pl.col("position"), pl.col("answered_tokens")
    span_ms = round(span_s * 1000)

    def in_span(amount: pl.Expr) -> pl.Expr:
        return amount.rolling_sum_by("time_ms", f"{span_ms}i")

    def median(name: str, count: int) -> pl.Expr:
        return pl.when(position >= count - 1).then(pl.col(name).rolling_median(count))

    first_in_span = pl.col("time_ms").search_sorted(pl.col("time_ms") - span_ms)
    medians = {
        f"{period}_{name}": median(name, count)
        for period, count in (("recent", _FEW), ("steady", _SEVERAL))
        for name in ("token_s", "read_token_s")
    }
    return dict(
        medians,
        recent_wait_s=median("wait_s", _FEW),
        recent_began_at=back(_at - _wait, _FEW // 2),
        span_answers=in_span(_wait.is_not_null().cast(pl.Int64)),
        span_wait_s=in_span(_wait),
        span_work=in_span(pl.col("work_per_answer")),
        span_calls=in_span(pl.col("calls_per_answer")),
        span_tokens=pl.when(tokens.is_not_null()).then(in_span(tokens.fill_null(0))),
        # The baseline at the start of the span, before a slow span could affect it.
        earlier_work_gap_s=pl.col("usual_work_gap_s").gather(first_in_span),
        task_began_at=pl.when(position == 0).then(_at - _wait),
    )
