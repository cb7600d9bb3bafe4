"""What is usual for an instance, from its own past in the timeline. Null until there is enough.

A sample from a time of trouble stays out: one taken in a loop, and one so far above those before it
that it was a hang or a slow-down. So a baseline does not drift after the fault that it measures.
"""

from dataclasses import dataclass

import polars as pl

_SAMPLES = 40  # few enough to follow the slowing that comes with a growing context
_MIN_SAMPLES = 8
_TIMES_USUAL = 3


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
    Measure("calls_per_answer", None, float("inf"), 0),
)


def with_baselines(timeline: pl.DataFrame) -> pl.DataFrame:
    """Adds `sound_<name>`, the samples that count, and `usual_<name>`."""
    in_loop = (pl.col("stale_calls") > 2) | (pl.col("failure_repeats") > 0)
    for measure in MEASURES:
        sample, sound, usual = (
            pl.col(measure.name),
            f"sound_{measure.name}",
            f"usual_{measure.name}",
        )
        # The lower quartile holds until three samples in four are bad.
        low = sample.rolling_quantile(0.25, window_size=_SAMPLES, min_samples=_MIN_SAMPLES).shift()
        ceiling = (_TIMES_USUAL * low.over("instance")).clip(measure.never_trouble_below)
        samples = (
            timeline.filter(sample.is_not_null(), ~in_loop.fill_null(False))
            .select("row", "instance", sample)
            .filter((sample <= ceiling).fill_null(True))
            .select(
                "row", sample.alias(sound), measure.rolling(sample).over("instance").alias(usual)
            )
        )
        timeline = timeline.join(samples, on="row", how="left", maintain_order="left")
    return timeline.with_columns(pl.col("^usual_.*$").forward_fill().over("instance"))
