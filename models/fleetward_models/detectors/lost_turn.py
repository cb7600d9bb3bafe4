"""The turn ended before its work did, and the agent sits at its prompt. Only a pane shows this."""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_core.settings import Detect
from fleetward_core.vocabulary import Activity, IncidentKind
from fleetward_models.detectors.base import PARKED_S, Rule, activity_began_at
from fleetward_models.detectors.rate_limited import is_rate_limited

_sits = is_one_of("activity", Activity.AT_PROMPT) & (pl.col("activity_s") >= PARKED_S)
_shows_error = pl.col("in_pane") & pl.col("pane_detail").is_not_null() & ~is_rate_limited()
_is_lasting = (
    (pl.col("pane_status").is_between(400, 499) & (pl.col("pane_status") != 408))
    | pl.col("pane_detail").str.contains("(?i)auth|log ?in|api key|billing|credit|payment")
).fill_null(False)
_told = pl.format("its turn ended on an error: {}", "pane_detail")


def lost_turn(limits: Detect) -> Rule:
    """To an error that may pass, or to a compaction in the middle of its work."""
    return Rule(
        kind=IncidentKind.STUCK,
        holds=_sits & ((_shows_error & ~_is_lasting) | pl.col("stopped_by_compaction")),
        evidence=_told.fill_null("it compacted its context in mid-task, and did not go on"),
        confidence=0.9,
        onset_at=activity_began_at(),
    )


def refused_turn(limits: Detect) -> Rule:
    """To an error that trying again would not mend, such as a bad key or an unpaid bill."""
    return Rule(
        kind=IncidentKind.NEEDS_INPUT,
        holds=_sits & _shows_error & _is_lasting,
        evidence=_told,
        confidence=0.9,
        onset_at=activity_began_at(),
    )
