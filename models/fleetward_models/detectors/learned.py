"""The forest's score has stayed high. It catches mixtures of faults that no one rule names."""

import polars as pl

from fleetward_core.settings import Detect
from fleetward_core.vocabulary import IncidentKind
from fleetward_models.detectors.base import Claim, is_repeating, whole


def anomaly(limits: Detect) -> Claim:
    def percent(share: str) -> pl.Expr:
        return whole(pl.col(share).fill_null(0) * 100)

    return Claim(
        kind=IncidentKind.DEGRADED,
        holds=is_repeating(limits) & (pl.col("score") >= limits.anomaly_score),
        evidence=pl.format(
            "unlike healthy runs (score {}): of its recent calls {}% repeat earlier ones and "
            "{}% failed, and its last new work was {} s ago",
            pl.col("score").round(2),
            percent("repeated_share"),
            percent("failure_share"),
            whole(pl.col("without_work_s")),
        ),
        confidence=0.6,
        hold_s=pl.lit(limits.anomaly_hold_s),
    )
