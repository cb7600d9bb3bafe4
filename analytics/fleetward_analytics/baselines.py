"""Computes each instance's baselines, such as its usual wait for the model, from its own past.

A baseline is null until there are enough samples. Samples from a loop are excluded, and so are
those so far above earlier ones that they were a hang or a slow-down. This keeps a baseline from
drifting towards the fault that it should reveal.
"""

import math
from dataclasses import dataclass

import polars as pl

from fleetward_analytics.column_plan import ColumnPlan, planned
from fleetward_analytics.rolling_buffer import RollingBuffer, back, only_new
from fleetward_analytics.scans import beside, filled, scan

_SAMPLES = 40  # few enough to follow the slowing that comes with a growing context
_MIN_SAMPLES = 8
_TIMES_USUAL = 3

_sample = pl.col("sample")


@dataclass(frozen=True)
class Measure:
    """A quantity that has a baseline, and how that baseline is computed."""

    name: str  # a column of samples; the baseline is `usual_<name>`
    quantile: float | None  # None takes the mean
    never_trouble_below: float
    default: float | None  # None if only peers with the same model are comparable

    def of(self, samples: pl.Expr) -> pl.Expr:
        return samples.mean() if self.quantile is None else samples.quantile(self.quantile)

    def rolling(self, samples: pl.Expr) -> pl.Expr:
        if self.quantile is None:
            return samples.rolling_mean(_SAMPLES, min_samples=_MIN_SAMPLES)
        return samples.rolling_quantile(
            self.quantile, window_size=_SAMPLES, min_samples=_MIN_SAMPLES
        )


MEASURES = (
    Measure("wait_s", 0.9, 300, 30),  # wait for the model's answer
    Measure("tool_s", 0.9, 300, 30),
    Measure("work_gap_s", None, 300, 60),  # wait for the model, per piece of new work
    Measure("token_s", 0.5, 0, None),  # wait for the model, per token
    Measure("read_token_s", 0.5, 0, None),  # the same, also counting the tokens that it read
    Measure("calls_per_answer", None, math.inf, 0),
)

_NAMES = [measure.name for measure in MEASURES]
_FLOORS = pl.Series([measure.never_trouble_below for measure in MEASURES], dtype=pl.Float64)

_in_loop = ((pl.col("stale_calls") > 2) | (pl.col("failure_repeats") > 0)).fill_null(False)
_number = pl.col("variable").replace_strict(_NAMES, range(len(_NAMES)), return_dtype=pl.UInt8)
# The lower quartile holds until three samples in four are bad.
_low = _sample.rolling_quantile(0.25, window_size=_SAMPLES, min_samples=_MIN_SAMPLES).over("key")
_ceiling = (_TIMES_USUAL * back(_low)).clip(pl.lit(_FLOORS).gather(pl.col("measure")))


def with_baselines(timeline: pl.DataFrame, buffer: RollingBuffer) -> pl.DataFrame:
    """Adds `sound_<name>` (the samples that are not excluded) and `usual_<name>`."""
    rows = timeline.select("row", "received_at", "instance_key", *_NAMES, in_loop=_in_loop).filter(
        ~pl.col("in_loop"), pl.any_horizontal(pl.col(_NAMES).is_not_null())
    )
    baselines = buffer.unless_empty(rows, "samples", lambda: _baselines_at(rows, buffer))
    return _forward_filled(beside(timeline, baselines))


def _baselines_at(rows: pl.DataFrame, buffer: RollingBuffer) -> pl.DataFrame:
    sound = buffer.with_earlier("sound", _sound(_samples(rows), buffer), _SAMPLES)
    baselines = rows.select(timeline_row="row")
    for number, measure in enumerate(MEASURES):
        own = sound.filter(sound["measure"] == number).select(
            "row",
            _sample.alias(f"sound_{measure.name}"),
            measure.rolling(_sample).over("key").alias(f"usual_{measure.name}"),
        )
        baselines = beside(baselines, only_new(own))
    return baselines.rename({"timeline_row": "row"})


def _samples(rows: pl.DataFrame) -> pl.DataFrame:
    """One row for each sample of any measure, with its number in `MEASURES`."""
    key = pl.struct("instance_key", "variable").hash()
    return (
        rows.with_row_index("place")
        .unpivot(_NAMES, index=["place", "received_at", "instance_key"], value_name="sample")
        .drop_nulls("sample")
        .select("received_at", "sample", row="place", measure=_number, key=key)
    )


def _sound(samples: pl.DataFrame, buffer: RollingBuffer) -> pl.DataFrame:
    earlier = buffer.with_earlier("samples", samples, _SAMPLES)
    return only_new(earlier.filter((_sample <= _ceiling).fill_null(True))).drop("position")


@planned
def _forward_filled(timeline: ColumnPlan) -> ColumnPlan:
    return scan(timeline, **{f"usual_{name}": filled(pl.col(f"usual_{name}")) for name in _NAMES})
