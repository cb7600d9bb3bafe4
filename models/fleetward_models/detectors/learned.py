"""Detects a model score at a level which healthy runs almost never reach or sustain.

These detectors catch mixtures of faults that no rule names, but say less about the cause.
"""

from dataclasses import replace

import polars as pl

from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import IncidentKind
from fleetward_models.detectors.base import Rule, repeating_since, time_for_own_dialog, whole
from fleetward_models.detectors.rate_limited import is_rate_limited
from fleetward_models.forests.inputs import FORESTS, INPUTS

_CALLS_THAT_SHOW_RECOVERY = 3
# Quicker answers vary severalfold in healthy work, and their slowness costs little.
_SHORT_WAIT_S = 15
_LEAST_WEIGHT = 0.05


def _percent(share: str) -> pl.Expr:
    return whole(pl.col(share).fill_null(0) * 100)


_slowdown = pl.format("answers take {} times as long as usual", pl.col("slowdown").round(1))
_is_slow = pl.any_horizontal(pl.col("drivers").list.contains(name) for name in FORESTS["pace"])

# What an input says, for those whose name and value would leave a reader guessing.
_MEANINGS = {
    "known_share": "{:.0%} of its last 20 results was not new",
    "reworded_share": "{:.0%} of its last 20 calls asked the same thing again",
    "not_found_share": "{:.0%} of its last 20 calls found nothing",
    "slowdown": "answers take {:.1f} times as long as usual",
    "lasting_slowdown": "{:.1f} times over its last 10",
}
# `silence` is an input of the classifier alone, and has no column of its name.
_WEIGHED = [name for name in INPUTS if name != "silence"]


def forest(limits: DetectSettings) -> Rule:
    rule = _rare_score(limits, "forest_rate")
    # Its inputs are shares of the last 20 calls, which is a hold of its own, and one in calls.
    by_content = pl.col("content_rate") <= pl.col("forest_rate")
    # Such shares stay high for a while after the agent has recovered.
    good_calls = pl.when(by_content).then("useful_calls").when(~_is_slow).then("fresh_calls")
    has_recovered = good_calls.fill_null(0) >= _CALLS_THAT_SHOW_RECOVERY
    by_pace = pl.sum_horizontal(f"weight_{name}" for name in FORESTS["pace"]) > 0
    costs_little = by_pace & (pl.col("recent_wait_s") < _SHORT_WAIT_S).fill_null(False)
    return replace(
        rule,
        holds=rule.holds & ~has_recovered & ~costs_little,
        evidence=pl.struct(
            "score", *_WEIGHED, *(f"weight_{name}" for name in _WEIGHED)
        ).map_elements(_forest_evidence, pl.String),
        hold_s=pl.when(by_content).then(time_for_own_dialog()).otherwise(rule.hold_s),
    )


def classifier(limits: DetectSettings) -> Rule:
    return _rare_score(limits, "classifier_rate")


def _forest_evidence(row: dict[str, float]) -> str:
    """Names the inputs behind the score, the heaviest first."""
    weights = sorted(((row[f"weight_{name}"], name) for name in _WEIGHED), reverse=True)
    drivers = (
        f"{name} (weight {weight:.0%}: {_MEANINGS.get(name, '{:.3g}').format(row[name])})"
        for weight, name in weights
        if weight >= _LEAST_WEIGHT
    )
    return f"unlike healthy runs (score {row['score']:.2f}) in {', '.join(drivers)}"


def _rare_score(limits: DetectSettings, rate: str) -> Rule:
    return Rule(
        kind=IncidentKind.DEGRADED,
        holds=(pl.col(rate) < limits.false_alarm_rate) & ~is_rate_limited(),
        evidence=pl.concat_str(
            pl.format(
                "like incidents that were marked real in {} (score {}): of its last 20 calls, {}% "
                "got a result that it had seen and {}% failed",
                pl.col("drivers").list.join(", "),
                pl.col("score").round(2),
                _percent("repeated_result_share"),
                _percent("failure_share"),
            ),
            pl.when(_is_slow).then(_slowdown),
            separator="; ",
            ignore_nulls=True,
        ),
        confidence=0.6,
        onset_at=repeating_since(
            pl.when(_is_slow).then(pl.coalesce("slow_since", "recent_began_at"))
        ),
        hold_s=pl.lit(limits.anomaly_hold_s),
    )
