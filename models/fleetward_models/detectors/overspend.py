"""Detects an agent that works past its token or cost limit. There is no limit by default."""

import math

import polars as pl

from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import IncidentKind
from fleetward_models.detectors.base import Rule, whole


def overspend(limits: DetectSettings) -> Rule:
    cost, tokens = pl.col("total_cost_usd"), pl.col("total_tokens")
    over_cost = cost > (limits.max_cost_usd or math.inf)
    return Rule(
        kind=IncidentKind.OVERSPEND,
        holds=pl.col("maybe_mid_turn") & (over_cost | (tokens > (limits.max_tokens or math.inf))),
        evidence=pl.when(over_cost)
        .then(
            pl.format(f"it has cost ${{}}, over its limit of ${limits.max_cost_usd}", cost.round(2))
        )
        .otherwise(
            pl.format(
                f"it has used {{}} tokens, over its limit of {limits.max_tokens}", whole(tokens)
            )
        ),
        confidence=1,
        onset_at=pl.col("received_at"),
    )
