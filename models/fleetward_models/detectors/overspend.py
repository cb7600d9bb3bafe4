"""Detects a run that works past its token or cost limit. There is no limit by default."""

import math

import polars as pl

from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import IncidentKind
from fleetward_models.detectors.base import Rule, whole


def overspend(limits: DetectSettings) -> Rule:
    cost, tokens = pl.col("run_cost_usd"), pl.col("run_tokens")
    over_cost = cost > (limits.max_cost_usd or math.inf)
    is_over = over_cost | (tokens > (limits.max_tokens or math.inf))
    # A pane shows work before any source says that it is a new conversation's.
    is_this_run = ~pl.col("in_pane") | (pl.col("spent_at") >= pl.col("new_turn_at"))
    is_at_work = (pl.col("maybe_mid_turn") & is_this_run) | (pl.col("working_children") > 0)
    return Rule(
        kind=IncidentKind.OVERSPEND,
        holds=pl.col("parent_run").is_null() & is_at_work & is_over,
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
