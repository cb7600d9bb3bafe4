"""Detects a hang: an agent in mid-turn that is silent for longer than its wait should take.

It cannot tell a hang from a model that thinks for very long and shows no sign of it. That is why
each interrupt doubles the instance's limit, and why a source that shows less gets a longer one.
"""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import Activity, IncidentKind
from fleetward_models.detectors.base import Rule, clock, whole
from fleetward_models.detectors.needs_input import waits_for_person
from fleetward_models.detectors.rate_limited import is_rate_limited

_TIMES_USUAL = 3
_LONG_ANSWER_TOKENS = 32_000  # a common limit on one answer, with its thinking

# A sub-agent in mid-turn is assessed itself, and a hang there is its own incident.
_is_as_well_as_child = pl.col("on_children") & (pl.col("working_children") > 0)
_seen_waiting = pl.col("in_pane") & pl.col("on_model")
_has_open_call = pl.col("open_calls") > 0
_is_seen_live = pl.col("is_watched") | pl.col("reports_live")
_is_known_to_run = _has_open_call & ~pl.col("may_need_permission")


def silence(limits: DetectSettings) -> Rule:
    retrying = is_one_of("activity", Activity.RETRYING) | pl.col("provider_failing")
    compacting = is_one_of("activity", Activity.COMPACTING)
    limit_s = (
        pl.when("on_purpose")
        .then(limits.ceiling_s)
        .when(retrying | compacting)
        .then(limits.patience_s)
        .otherwise(_ordinary_limit_s(limits))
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
        .when(_seen_waiting)
        .then(pl.lit("waiting for the model"))
        .when(pl.col("open_tool").is_not_null())
        .then(pl.format("waiting for the tool {}", "open_tool"))
        .otherwise(pl.lit("in the middle of a turn"))
    )
    doubt = (
        pl.when(_is_seen_live | _is_known_to_run | retrying | pl.col("on_purpose"))
        .then(pl.lit(""))
        .when(_has_open_call)
        .then(pl.lit("; its source cannot tell a hang from a permission prompt"))
        .otherwise(pl.lit("; its source cannot tell a hang from a long answer"))
    )
    # The dialog in a pane may be about the call of any of its runs.
    dialog_s = pl.when(_has_open_call).then(pl.col("now") - pl.col("dialog_at"))
    # Streaming and busy tools show that the agent is alive, and delay the alarm up to `ceiling_s`.
    is_silent = pl.min_horizontal("without_life_s", dialog_s) > limit_s
    overdue = pl.min_horizontal("without_step_s", dialog_s) > limits.ceiling_s
    return Rule(
        kind=IncidentKind.STUCK,
        holds=pl.col("mid_turn")
        & (is_silent | overdue)
        & ~is_rate_limited()
        & ~pl.col("said_blocked")
        & ~waits_for_person(limits)
        & ~_is_as_well_as_child,
        evidence=pl.format(
            "{} with nothing new for {} s, since {} (limit {} s){}",
            waiting_for,
            whole(pl.col("without_step_s")),
            clock(pl.col("step_at")),
            whole(pl.when(is_silent).then(limit_s).otherwise(limits.ceiling_s)),
            doubt,
        ),
        confidence=0.8,
        onset_at=pl.coalesce("own_step_at", "step_at"),
    )


def _ordinary_limit_s(limits: DetectSettings) -> pl.Expr:
    """The limit for a wait that has no named cause, by what the source shows of it."""
    # With finished spans alone, we cannot tell whether it waits for the model or a tool.
    usual_s = _TIMES_USUAL * pl.max_horizontal("learnt_wait_s", "learnt_tool_s")
    allowances = [pl.lit(limits.stuck_s), usual_s]
    if limits.unsure_s > limits.stuck_s:
        long_answer_s = _LONG_ANSWER_TOKENS * pl.col("usual_token_s")
        unsure_s = (
            pl.when(_is_seen_live | _is_known_to_run)
            .then(None)
            .when(_has_open_call | pl.col("hides_requests"))
            .then(limits.unsure_s)
            .otherwise(long_answer_s.clip(upper_bound=limits.unsure_s))
        )
        allowances += [unsure_s, pl.col("open_timeout_s")]
    in_pane_s = pl.max_horizontal(limits.stuck_in_pane_s, _TIMES_USUAL * pl.col("learnt_wait_s"))
    return pl.when(_seen_waiting).then(in_pane_s).otherwise(pl.max_horizontal(allowances))
