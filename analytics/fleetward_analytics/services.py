"""Aggregates short runs by service and agent name, as no single one is long enough to assess."""

import polars as pl

from fleetward_analytics.frames import moment, seconds

RECENT_S = 300
_USUAL_S = 3600

# An ending is the end of one top-level run.
ENDING_COLUMNS: dict[str, type] = {
    "received_at": float,
    "client": str,
    "role": str,
    "failed": bool,
    "run_s": float,
    "cost": float,
}


def _service_name() -> pl.Expr:
    return pl.concat_str(
        pl.format("service:{}", "client"), "role", separator="/", ignore_nulls=True
    )


def service_ticks(endings: pl.DataFrame, tick_s: float) -> pl.DataFrame:
    """The ticks at which any service had lately ended a run."""
    first = (pl.col("received_at") / tick_s).ceil().cast(pl.Int64).unique()
    return endings.select(
        now=pl.int_ranges(first, first + round(2 * RECENT_S / tick_s)).explode().unique()
        * float(tick_s)
    )


def service_features(endings: pl.DataFrame, ticks: pl.DataFrame) -> pl.DataFrame:
    """Returns each service's figures at each tick, for the last 5 minutes and the hour before."""
    runs = (
        endings.filter(pl.col("client").is_not_null())
        .select(
            "received_at",
            "run_s",
            "cost",
            pl.col("failed").cast(pl.Float64),
            instance=_service_name(),
        )
        .sort("instance", "received_at")
    )
    spans = runs.group_by("instance").agg(
        first=pl.min("received_at"), last=pl.max("received_at"), runs=pl.len()
    )
    points = (
        spans.filter(pl.col("runs") > 1)
        .join_where(
            ticks, pl.col("first") <= pl.col("now"), pl.col("last") + 2 * RECENT_S > pl.col("now")
        )
        .select("instance", "now", before=pl.col("now") - RECENT_S)
        .sort("instance", "now")
    )
    for prefix, length_s, time in (("recent", RECENT_S, "now"), ("usual", _USUAL_S, "before")):
        points = points.join_asof(
            _rolled_up(runs, prefix, length_s),
            left_on=time,
            right_on=f"{prefix}_at",
            by="instance",
            check_sortedness=False,
        )
    return points


def _rolled_up(runs: pl.DataFrame, prefix: str, length_s: float) -> pl.DataFrame:
    by, length = moment("received_at"), seconds(length_s)
    figures = {
        "at": pl.col("received_at"),
        "runs": pl.col("failed").is_not_null().cast(pl.Int64).rolling_sum_by(by, length),
        "failure_rate": pl.col("failed").rolling_mean_by(by, length),
        "run_s": pl.col("run_s").rolling_median_by(by, length),
        "cost": pl.col("cost").rolling_median_by(by, length),
    }
    return runs.select(
        "instance", *(f.over("instance").alias(f"{prefix}_{name}") for name, f in figures.items())
    )
