"""Detects a hang: an agent in mid-turn that is silent for longer than its wait should take.

It cannot tell a hang from a model that thinks for very long and shows no sign of it. That is why
each interrupt doubles the instance's limit.
"""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import Activity, IncidentKind
from fleetward_models.detectors.base import Rule, clock, whole
from fleetward_models.detectors.rate_limited import is_rate_limited

_TIMES_USUAL = 3

# A sub-agent in mid-turn is assessed itself, and a hang there is its own incident.
_is_as_well_as_child = pl.col("on_children") & (pl.col("working_children") > 0)


def silence(limits: DetectSettings) -> Rule:
    retrying = is_one_of("activity", Activity.RETRYING) | pl.col("provider_failing")
    compacting = is_one_of("activity", Activity.COMPACTING)
    seen_waiting = pl.col("in_pane") & pl.col("on_model")
    base_s = pl.when(seen_waiting).then(limits.stuck_in_pane_s).otherwise(limits.stuck_s)
    # With finished spans alone, we cannot tell whether it waits for the model or a tool.
    usual_s = (
        pl.when(seen_waiting)
        .then("learnt_wait_s")
        .otherwise(pl.max_horizontal("learnt_wait_s", "learnt_tool_s"))
    )
    limit_s = (
        pl.when("on_purpose")
        .then(limits.ceiling_s)
        .when(retrying | compacting)
        .then(limits.patience_s)
        .otherwise(pl.max_horizontal(base_s, _TIMES_USUAL * usual_s))
        * pl.lit(2.0).pow(pl.col("hang_interrupts"))
    ).clip(upper_bound=limits.ceiling_s)
    waiting_for = (
        pl.when(retrying)
        .then(pl.lit("retrying the provider"))
        .when(compacting)
        .then(pl.lit("compacting"))
        .when("on_children")
        .then(pl.lit("waiting for a sub-agent"))
        .when(pl.col("in_pane") & pl.col("on_tool"))
        .then(pl.lit("waiting for a tool"))
        .when(seen_waiting)
        .then(pl.lit("waiting for the model"))
        .when(pl.col("open_tool").is_not_null())
        .then(pl.format("waiting for the tool {}", "open_tool"))
        .otherwise(pl.lit("in the middle of a turn"))
    )
    # Streaming and busy tools show that the agent is alive, and delay the alarm up to `ceiling_s`.
    is_silent = pl.col("without_life_s") > limit_s
    overdue = pl.col("without_step_s") > limits.ceiling_s
    return Rule(
        kind=IncidentKind.STUCK,
        holds=pl.col("mid_turn")
        & (is_silent | overdue)
        & ~is_rate_limited()
        & ~pl.col("said_blocked")
        & ~_is_as_well_as_child,
        evidence=pl.format(
            "{} with nothing new for {} s, since {} (limit {} s)",
            waiting_for,
            whole(pl.col("without_step_s")),
            clock(pl.col("step_at")),
            whole(pl.when(is_silent).then(limit_s).otherwise(limits.ceiling_s)),
        ),
        confidence=0.8,
        onset_at=pl.coalesce("own_step_at", "step_at"),
    )
