"""Detects an agent that is held up by its provider's rate limit (HTTP 429).

Interrupting would not help, so this is a different kind of incident from `stuck`.
"""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_analytics.state.pane import PANE_STALE_S
from fleetward_core.provider_errors import RATE_LIMITED
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import Activity, IncidentKind
from fleetward_models.detectors.base import Rule, clock, is_parked


def is_rate_limited() -> pl.Expr:
    limited_at = pl.col("limited_at")
    current = (limited_at >= pl.col("step_at")) & (pl.col("now") - limited_at < PANE_STALE_S)
    # The error that a turn ended on says more: spent credit, for one, comes with a 429 too.
    status = pl.col("error_status")
    is_limited = pl.when(status < 500).then(status == RATE_LIMITED).otherwise(current)
    return is_limited.fill_null(False) & ~is_one_of("activity", Activity.EXITED)


def rate_limited(limits: DetectSettings) -> Rule:
    # An agent that we first see already parked at its prompt has taken no step.
    since = pl.coalesce("step_at", "activity_since")
    return Rule(
        kind=IncidentKind.RATE_LIMITED,
        holds=is_rate_limited() & (is_parked() | (pl.col("now") - since >= limits.rate_limited_s)),
        evidence=pl.format("the provider's rate or usage limit has held it since {}", clock(since)),
        confidence=0.9,
        onset_at=pl.coalesce("own_step_at", since),
        subject=pl.col("error"),
    )
