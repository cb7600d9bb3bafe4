"""What is usual for an instance, from its own past in the timeline. Null until there is enough.

A sample from a time of trouble stays out: one taken in a loop, and one so far above those before it
that it was a hang or a slow-down. So a baseline does not drift after the fault that it measures.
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

_NAMES = [measure.name for measure in MEASURES]
_FLOORS = pl.Series([measure.never_trouble_below for measure in MEASURES], dtype=pl.Float64)

_in_loop = ((pl.col("stale_calls") > 2) | (pl.col("failure_repeats") > 0)).fill_null(False)
_number = pl.col("variable").replace_strict(_NAMES, range(len(_NAMES)), return_dtype=pl.UInt8)
# The lower quartile holds until three samples in four are bad.
_low = _sample.rolling_quantile(0.25, window_size=_SAMPLES, min_samples=_MIN_SAMPLES).over("key")
_ceiling = (_TIMES_USUAL * back(_low)).clip(pl.lit(_FLOORS).gather(pl.col("measure")))


def with_baselines(timeline: pl.DataFrame, memory: RollingBuffer) -> pl.DataFrame:
    """Adds `sound_<name>`, the samples that count, and `usual_<name>`."""
    rows = timeline.select("row", "received_at", "instance_key", *_NAMES, in_loop=_in_loop).filter(
        ~pl.col("in_loop"), pl.any_horizontal(pl.col(_NAMES).is_not_null())
    )
    facts = memory.unless_none(rows, "samples", lambda: _facts(rows, memory))
    return _carried_on(beside(timeline, facts))


def _facts(rows: pl.DataFrame, memory: RollingBuffer) -> pl.DataFrame:
    sound = memory.with_earlier("sound", _sound(_samples(rows), memory), _SAMPLES)
    facts = rows.select(timeline_row="row")
    for number, measure in enumerate(MEASURES):
        own = sound.filter(sound["measure"] == number).select(
            "row",
            _sample.alias(f"sound_{measure.name}"),
            measure.rolling(_sample).over("key").alias(f"usual_{measure.name}"),
        )
        facts = beside(facts, only_new(own))
    return facts.rename({"timeline_row": "row"})


def _samples(rows: pl.DataFrame) -> pl.DataFrame:
    """One row for each sample of any measure, with its number in `MEASURES`."""
    key = pl.struct("instance_key", "variable").hash()
    return (
        rows.with_row_index("place")
        .unpivot(_NAMES, index=["place", "received_at", "instance_key"], value_name="sample")
        .drop_nulls("sample")
        .select("received_at", "sample", row="place", measure=_number, key=key)
    )


def _sound(samples: pl.DataFrame, memory: RollingBuffer) -> pl.DataFrame:
    earlier = memory.with_earlier("samples", samples, _SAMPLES)
    return only_new(earlier.filter((_sample <= _ceiling).fill_null(True))).drop("position")


@planned
def _carried_on(timeline: ColumnPlan) -> ColumnPlan:
    return scan(timeline, **{f"usual_{name}": filled(pl.col(f"usual_{name}")) for name in _NAMES})
