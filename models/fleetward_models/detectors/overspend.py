"""Detects a run that works past a limit on tokens or cost. There is no limit by default."""

from functools import reduce
from operator import or_

import polars as pl

from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import IncidentKind
from fleetward_models.detectors.base import Rule

# For each setting: the feature that it limits, and the evidence with that feature and the limit.
_LIMITS = {
    "max_cost_usd": ("run_cost_usd", "it has cost ${}, over its limit of ${}"),
    "max_tokens": ("run_tokens", "it has used {} tokens, over its limit of {}"),
    "max_cost_usd_per_hour": ("run_cost_per_hour", "it spends ${} an hour, over its limit of ${}"),
    "max_fleet_cost_usd_per_day": (
        "fleet_cost_usd",
        "the fleet has cost ${} in 24 hours, over its limit of ${}",
    ),
}


def overspend(limits: DetectSettings) -> Rule:
    exceeded, evidence = [pl.lit(False)], [pl.lit(None, pl.String)]
    for setting, (feature, sentence) in _LIMITS.items():
        if limit := getattr(limits, setting):
            exceeded.append(pl.col(feature) > limit)
            said = pl.format(
                sentence, pl.col(feature).round(2), pl.lit(str(limit).removesuffix(".0"))
            )
            evidence.append(pl.when(exceeded[-1]).then(said))
    # A pane shows work before any source says that it is a new conversation's.
    is_this_run = ~pl.col("in_pane") | (pl.col("spent_at") >= pl.col("new_turn_at"))
    is_at_work = (pl.col("maybe_mid_turn") & is_this_run) | (pl.col("working_children") > 0)
    spends = pl.col("parent_run").is_null() & pl.col("spent_at").is_not_null() & is_at_work
    return Rule(
        kind=IncidentKind.OVERSPEND,
        holds=spends & reduce(or_, exceeded),
        evidence=pl.coalesce(evidence),
        confidence=1,
        onset_at=pl.col("received_at"),
    )
