"""Detects loops that need no tool call: the same answer, or a compaction, again and again."""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_analytics.state.endings import SENT_BACK_WITHIN_S
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import Activity, IncidentKind
from fleetward_models.detectors.base import Rule, clock

_COMPACTIONS = 3  # one may fail and be tried again

_goes_on = pl.col("maybe_mid_turn") | (
    is_one_of("activity", Activity.AT_PROMPT) & (pl.col("activity_s") < SENT_BACK_WITHIN_S)
)


def answer_loop(limits: DetectSettings) -> Rule:
    """A hook or an orchestrator sends the agent back to work, and it only says the same again."""
    is_polling = pl.col("polling") & (
        pl.col("now") - pl.col("same_answers_since") < limits.ceiling_s
    )
    return Rule(
        kind=IncidentKind.LOOP,
        holds=(pl.col("same_answers") >= limits.loop_repeats) & _goes_on & ~is_polling,
        evidence=pl.format(
            "the same answer {} times since {}, in turns that no person began, with no new work",
            "same_answers",
            clock(pl.col("same_answers_since")),
        ),
        confidence=0.9,
        repeats=pl.col("same_answers"),
        onset_at=pl.col("same_answers_since"),
    )


def compaction_loop(limits: DetectSettings) -> Rule:
    """The context fills again as soon as it is compacted. A message would only add to it."""
    return Rule(
        kind=IncidentKind.LOOP,
        holds=(pl.col("compactions") >= _COMPACTIONS) & pl.col("maybe_mid_turn"),
        evidence=pl.format(
            "it compacted its context {} times since {}, with no new work between",
            "compactions",
            clock(pl.col("compactions_since")),
        ),
        confidence=0.9,
        repeats=pl.col("compactions"),
        onset_at=pl.col("compactions_since"),
    )
