"""What is usual for an instance, from its own recent past. Null until there is enough of it."""

import polars as pl

from fleetward_analytics.frames import is_kind
from fleetward_core.events import EventKind

_SAMPLES = 50
_MIN_SAMPLES = 10


def with_baselines(timeline: pl.DataFrame) -> pl.DataFrame:
    answered = is_kind(EventKind.MODEL_CALL) & pl.col("ok") & pl.col("phase").is_not_null()
    wait_s = pl.when(answered).then(pl.col("occurred_at") - pl.col("started_at"))
    # Timed from the start of the turn if that is later: time between turns is no part of a pace.
    before = pl.max_horizontal(pl.col("work_at").shift().over("instance"), "turn_started_at")
    gap_s = pl.when("is_work").then((pl.col("at") - before).clip(0))
    return timeline.pipe(_with_quantile, "usual_wait_s", wait_s, 0.9).pipe(
        _with_quantile, "usual_gap_s", gap_s, 0.5
    )


def _with_quantile(
    timeline: pl.DataFrame, name: str, sample: pl.Expr, quantile: float
) -> pl.DataFrame:
    usual = pl.col(name).rolling_quantile(quantile, window_size=_SAMPLES, min_samples=_MIN_SAMPLES)
    samples = (
        timeline.select("row", "instance", sample.alias(name))
        .drop_nulls()
        .select("row", usual.over("instance"))
    )
    return timeline.join(samples, on="row", how="left", maintain_order="left").with_columns(
        pl.col(name).forward_fill().over("instance")
    )
