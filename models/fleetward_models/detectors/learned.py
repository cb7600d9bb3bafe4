"""Detects a model score that stays at a level which healthy runs almost never sustain.

These detectors catch mixtures of faults that no rule names, but say less about the cause.
"""

from dataclasses import replace

import polars as pl

from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import IncidentKind
from fleetward_models.detectors.base import Rule, repeating_since, whole
from fleetward_models.detectors.rate_limited import is_rate_limited
from fleetward_models.forests.inputs import FORESTS

_CALLS_THAT_SHOW_RECOVERY = 3


def forest(limits: DetectSettings) -> Rule:
    rule = _rare_score(limits, "forest_rate", "unlike healthy runs")
    # Shares over the last 20 calls stay high for a while after the agent has recovered.
    is_slow = pl.any_horizontal(pl.col("drivers").list.contains(name) for name in FORESTS["pace"])
    has_recovered = (pl.col("fresh_calls") >= _CALLS_THAT_SHOW_RECOVERY) & ~is_slow
    return replace(rule, holds=rule.holds & ~has_recovered)


def classifier(limits: DetectSettings) -> Rule:
    return _rare_score(limits, "classifier_rate", "like incidents that were marked real")


def _rare_score(limits: DetectSettings, rate: str, verdict: str) -> Rule:
    def percent(share: str) -> pl.Expr:
        return whole(pl.col(share).fill_null(0) * 100)

    is_slow = pl.col("drivers").list.contains("slowdown")
    return Rule(
        kind=IncidentKind.DEGRADED,
        holds=(pl.col(rate) < limits.false_alarm_rate) & ~is_rate_limited(),
        evidence=pl.concat_str(
            pl.format(
                verdict + " in {} (score {}): of its last 20 calls, {}% got a result that it had "
                "seen and {}% failed",
                pl.col("drivers").list.join(", "),
                pl.col("score").round(2),
                percent("repeated_result_share"),
                percent("failure_share"),
            ),
            pl.when(is_slow).then(
                pl.format("answers take {} times as long as usual", pl.col("slowdown").round(1))
            ),
            separator="; ",
            ignore_nulls=True,
        ),
        confidence=0.6,
        onset_at=repeating_since(
            pl.when(is_slow).then(pl.coalesce("slow_since", "recent_began_at"))
        ),
        hold_s=pl.lit(limits.anomaly_hold_s),
    )
