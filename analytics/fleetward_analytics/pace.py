"""How fast an instance gets its answers, measured at each one that it has got.

A wait that is still going on is no part of this: it may yet prove to be a long, good answer.
"""

import polars as pl

from fleetward_analytics.frames import is_answer, is_kind, moment, seconds
from fleetward_core.events import EventKind
from fleetward_core.settings import Detect

_CALL_TOKENS = 100  # a call takes about as long to start as this many tokens take to come
_READ_PER_WRITTEN = 50  # a model that caches nothing reads about this much faster than it writes
_FEW, _SEVERAL = 5, 10

_wait, _at = pl.col("wait_s"), pl.col("at")


def with_samples(timeline: pl.DataFrame) -> pl.DataFrame:
    """Time between turns, at dialogs and in tools is in no wait."""

    def since_last(condition: pl.Expr, total: pl.Expr) -> pl.Expr:
        before = pl.when(condition).then(total).forward_fill().shift().over("instance")
        return pl.when(condition).then(total - before.fill_null(0))

    is_call = is_kind(EventKind.TOOL_CALL)
    step_at = pl.when(is_answer() | is_call).then(_at).cum_max().forward_fill().shift()
    began_at = pl.max_horizontal(step_at.over("instance"), "turn_started_at")
    read = pl.col("input_tokens").fill_null(0) / _READ_PER_WRITTEN
    lasted = pl.col("occurred_at") - pl.col("started_at")
    # The first span that we see of a run is also where its turn seems to start.
    wait_s = pl.when(began_at < _at).then(_at - began_at).otherwise(lasted)
    return (
        timeline.with_columns(
            wait_s=pl.when(is_answer()).then(wait_s), tool_s=pl.when(is_call).then(lasted)
        )
        .with_columns(
            waited_s=_wait.fill_null(0).cum_sum().over("instance"),
            answered_tokens=pl.when(is_answer()).then(pl.col("output_tokens") + _CALL_TOKENS),
        )
        .with_columns(
            token_s=(_wait / pl.col("answered_tokens")).clip(1e-4),
            read_token_s=(_wait / (pl.col("answered_tokens") + read)).clip(1e-5),
            work_gap_s=pl.when(pl.col("waited_s") > 0).then(
                since_last(pl.col("is_work"), pl.col("waited_s"))
            ),
            work_per_answer=since_last(is_answer(), pl.col("total_work")),
            calls_per_answer=since_last(is_answer(), pl.col("total_tool_calls")),
        )
    )


def with_recent_pace(timeline: pl.DataFrame, limits: Detect) -> pl.DataFrame:
    def in_span(column: pl.Expr) -> pl.Expr:
        return column.rolling_sum_by(moment("received_at"), seconds(limits.degraded_s))

    tokens, received = pl.col("answered_tokens"), pl.col("received_at")
    last_before_span = received.search_sorted(received - limits.degraded_s)
    facts = {
        "recent_wait_s": _wait.rolling_median(_FEW, min_samples=_FEW),
        **{
            f"{period}_{name}": pl.col(name).rolling_median(answers)
            for period, answers in (("recent", _FEW), ("steady", _SEVERAL))
            for name in ("token_s", "read_token_s")
        },
        "recent_began_at": (_at - _wait).shift(_FEW // 2),
        "span_answers": in_span(_wait.is_not_null().cast(pl.Int64)),
        "span_wait_s": in_span(_wait),
        "span_work": in_span(pl.col("work_per_answer")),
        "span_calls": in_span(pl.col("calls_per_answer")),
        "span_tokens": pl.when(tokens.is_not_null()).then(in_span(tokens.fill_null(0))),
        # From before the span, which a slow span has not dragged down yet.
        "earlier_work_gap_s": pl.col("usual_work_gap_s").gather(last_before_span),
        "span_is_full": _at - (_at - _wait).first() >= limits.degraded_s,
    }
    answers = timeline.filter(_wait.is_not_null()).select(
        "row", *(fact.over("instance", "task").alias(name) for name, fact in facts.items())
    )
    return timeline.join(answers, on="row", how="left", maintain_order="left").with_columns(
        pl.col(*facts).forward_fill().over("instance", "task")
    )
