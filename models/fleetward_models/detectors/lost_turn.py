"""Detects an agent that is back at its prompt because its turn was cut short.

The error comes from its pane, its transcript or its telemetry.
"""

import polars as pl

from fleetward_core.provider_errors import ACCOUNT_ERROR, CONTEXT_FULL
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import IncidentKind
from fleetward_models.detectors.base import Rule, activity_began_at, is_parked
from fleetward_models.detectors.rate_limited import is_rate_limited

_status = pl.col("error_status")
_has_failed = is_parked() & pl.col("has_error") & ~is_rate_limited()
_is_full = _status.eq_missing(CONTEXT_FULL)
_is_permanent = (
    (_status.is_between(400, 499) & (_status != 408)) | pl.col("error").str.contains(ACCOUNT_ERROR)
).fill_null(False)
_error_evidence = pl.format("its turn ended on an error: {}", "error")
_UNNAMED_ERROR = "its turn ended on an error"


def lost_turn(limits: DetectSettings) -> Rule:
    """The turn ended on a transient or unknown error, or on a compaction in mid-task."""
    by_compaction = is_parked() & pl.col("stopped_by_compaction") & ~pl.col("has_error")
    return Rule(
        kind=IncidentKind.STUCK,
        holds=(_has_failed & ~_is_permanent) | by_compaction,
        evidence=pl.when("has_error")
        .then(_error_evidence.fill_null(_UNNAMED_ERROR))
        .otherwise(pl.lit("it compacted its context in mid-task, and did not go on")),
        confidence=0.9,
        onset_at=activity_began_at(),
    )


def refused_turn(limits: DetectSettings) -> Rule:
    """The turn ended on an error that a retry would not fix, such as a bad key or unpaid bill."""
    return Rule(
        kind=IncidentKind.NEEDS_INPUT,
        holds=_has_failed & _is_permanent & ~_is_full,
        evidence=_error_evidence.fill_null(_UNNAMED_ERROR),
        confidence=0.9,
        onset_at=activity_began_at(),
    )


def full_context(limits: DetectSettings) -> Rule:
    """The conversation no longer fits the model, so every message would fail in the same way."""
    return Rule(
        kind=IncidentKind.NEEDS_INPUT,
        holds=_has_failed & _is_full,
        evidence=pl.format("its context is full: {}", "error").fill_null("its context is full"),
        confidence=0.95,
        onset_at=activity_began_at(),
    )
