"""Detects an agent that has worked far below its usual pace for a long time.

These detectors need telemetry of model calls. Only time spent waiting for the model counts, so a
long build is not slow progress.
"""

import polars as pl

from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import IncidentKind
from fleetward_models.detectors.base import Rule, clock, whole

_HOLD_S = 30.0  # a rate that only touches its limit is no trend
_MIN_ANSWERS = 3
_MIN_ANSWERS_WITHOUT_TOOLS = 10

_output = pl.col("span_tokens") / pl.col("span_wait_s") * pl.col("usual_token_s")
_usual_gap_s = pl.coalesce("earlier_work_gap_s", "usual_work_gap_s")
_progress = pl.col("span_work") / pl.col("span_wait_s") * _usual_gap_s


def slow_progress(limits: DetectSettings) -> Rule:
    # Fewer, longer answers at the usual speed are no loss, and one slow answer is no trend.
    explained = pl.col("span_tokens").is_not_null() & ~(
        (_output < limits.degraded_progress) & _is_still_slow(limits.degraded_progress)
    ).fill_null(False)
    return _degraded(
        limits,
        (_progress < limits.degraded_progress) & ~explained & _mostly_waited(limits),
        pl.format("new work at {}% of its usual rate", whole(100 * _progress)),
        pl.col("slow_since"),
    )


def low_output(limits: DetectSettings) -> Rule:
    is_low = (_output < limits.degraded_output) & _is_still_slow(limits.degraded_output)
    return _degraded(
        limits,
        is_low & _mostly_waited(limits),
        pl.format("output at {}% of its usual rate", whole(100 * _output)),
        pl.col("slow_since"),
    )


def no_tools(limits: DetectSettings) -> Rule:
    only_talks = (pl.col("span_calls") == 0) & (
        pl.col("span_answers") >= _MIN_ANSWERS_WITHOUT_TOOLS
    )
    return _degraded(
        limits,
        only_talks & (pl.col("usual_calls_per_answer") > 0.25),
        pl.format("{} answers and no tool call, where calls are usual", "span_answers"),
        pl.min_horizontal("progress_at", _span_start(limits)),
    )


def _span_start(limits: DetectSettings) -> pl.Expr:
    return pl.col("now") - limits.degraded_s


def _is_still_slow(share: float) -> pl.Expr:
    return pl.col("slowdown") * share > 1


def _mostly_waited(limits: DetectSettings) -> pl.Expr:
    """The longest wait is left out, since one request that hung and was retried is no trend."""
    waited_s = pl.col("span_wait_s") - pl.col("span_longest_s")
    return (waited_s > limits.degraded_s / 2) & (pl.col("span_answers") >= _MIN_ANSWERS)


def _degraded(limits: DetectSettings, holds: pl.Expr, finding: pl.Expr, began_at: pl.Expr) -> Rule:
    since = _span_start(limits)
    at_work = pl.col("maybe_mid_turn") & ~pl.col("polling") & ~pl.col("provider_failing")
    return Rule(
        kind=IncidentKind.DEGRADED,
        holds=at_work & pl.col("span_is_full") & holds,
        evidence=pl.format("{}, since {}", finding, clock(since)),
        confidence=0.6,
        onset_at=pl.coalesce(began_at, since),
        hold_s=pl.lit(_HOLD_S),
    )
