"""What is usual for an instance, from its own past in the timeline. Null until there is enough.

A sample from a time of trouble stays out: one taken in a loop, and one so far above those before it
that it was a hang or a slow-down. So a baseline does not drift after the fault that it measures.
"""

import math
from dataclasses import dataclass

import polars as pl

from fleetward_analytics.memory import Memory, back, only_new
from fleetward_analytics.scans import beside, filled, scan

_SAMPLES = 40  # few enough to follow the slowing that comes with a growing context
_MIN_SAMPLES = 8
_TIMES_USUAL = 3

_sample = pl.col("sample")


@dataclass(frozen=True)
class Measure:
    name: str  # a column of samples; the baseline is `usual_<name>`
    quantile: float | None  # None takes the mean
    never_trouble_below: float
    default: float | None  # None where nothing but the same model is a guide

    def of(self, samples: pl.Expr) -> pl.Expr:
        return samples.mean() if self.quantile is None else samples.quantile(self.quantile)

    def rolling(self, samples: pl.Expr) -> pl.Expr:
        if self.quantile is None:
            return samples.rolling_mean(_SAMPLES, min_samples=_MIN_SAMPLES)
        return samples.rolling_quantile(
            self.quantile, window_size=_SAMPLES, min_samples=_MIN_SAMPLES
        )


MEASURES = (
    Measure("wait_s", 0.9, 300, 30),  # for the model's answer
    Measure("tool_s", 0.9, 300, 30),
    Measure("work_gap_s", None, 300, 60),  # of waiting for the model, for each piece of new work
    Measure("token_s", 0.5, 0, None),  # of waiting for the model, for each token
    Measure("read_token_s", 0.5, 0, None),  # the same, also counting the tokens that it read
    Measure("calls_per_answer", None, math.inf, 0),
)


def with_baselines(timeline: pl.DataFrame, memory: Memory) -> pl.DataFrame:
    """Adds `sound_<name>`, the samples that count, and `usual_<name>`."""
    sound = memory.with_earlier("sound", _sound(_samples(timeline), memory), _SAMPLES)
    for number, measure in enumerate(MEASURES):
        facts = sound.filter(pl.col("measure") == number).select(
            "row",
            _sample.alias(f"sound_{measure.name}"),
            measure.rolling(_sample).over("key").alias(f"usual_{measure.name}"),
        )
        timeline = beside(timeline, only_new(facts))
    usual = [f"usual_{measure.name}" for measure in MEASURES]
    return scan(timeline, **{name: filled(pl.col(name)) for name in usual})


def _samples(timeline: pl.DataFrame) -> pl.DataFrame:
    """One row for each sample of any measure, with its number in `MEASURES`."""
    names = [measure.name for measure in MEASURES]
    in_loop = ((pl.col("stale_calls") > 2) | (pl.col("failure_repeats") > 0)).fill_null(False)
    number = pl.col("variable").replace_strict(names, range(len(names)), return_dtype=pl.UInt8)
    return (
        timeline.select("row", "received_at", "instance_key", *names, in_loop=in_loop)
        .filter(~pl.col("in_loop"))
        .unpivot(names, index=["row", "received_at", "instance_key"], value_name="sample")
        .drop_nulls("sample")
        .select(
            "row",
            "received_at",
            "sample",
            measure=number,
            key=pl.struct("instance_key", "variable").hash(),
        )
    )


def _sound(samples: pl.DataFrame, memory: Memory) -> pl.DataFrame:
    floors = pl.Series([measure.never_trouble_below for measure in MEASURES], dtype=pl.Float64)
    # The lower quartile holds until three samples in four are bad.
    low = _sample.rolling_quantile(0.25, window_size=_SAMPLES, min_samples=_MIN_SAMPLES).over("key")
    ceiling = (_TIMES_USUAL * back(low)).clip(pl.lit(floors).gather(pl.col("measure")))
    earlier = memory.with_earlier("samples", samples, _SAMPLES)
    return only_new(earlier.filter((_sample <= ceiling).fill_null(True))).drop("position")
