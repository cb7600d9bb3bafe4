"""Detects trouble between instances: deadlocks, queued work left waiting, and uneven load.

These detectors need the waits and queues that an orchestrator reports.
"""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_analytics.state.totals import WINDOW_S
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import Activity, IncidentKind
from fleetward_models.detectors.base import Rule, activity_began_at, clock, whole

_has_queue = pl.col("queued") > 0


def deadlock(limits: DetectSettings) -> Rule:
    return Rule(
        kind=IncidentKind.DEADLOCK,
        holds=pl.col("wait_fault").is_not_null(),
        evidence=pl.format("{}, since {}", "wait_fault", clock(pl.col("waits_since"))),
        confidence=0.9,
        onset_at=pl.max_horizontal("waits_since", "wait_fault_at"),
        hold_s=pl.lit(limits.deadlock_s),
        subject=pl.col("waits_on"),
    )


def waiting(limits: DetectSettings) -> Rule:
    since = pl.max_horizontal("activity_since", "queued_since")
    is_free = is_one_of("activity", Activity.AT_PROMPT) & pl.col("waits_on").is_null()
    # An agent that has asked a question would take our message for the answer.
    is_free &= ~pl.col("has_asked") & pl.col("pane_detail").is_null()
    return Rule(
        kind=IncidentKind.WAITING,
        holds=is_free & _has_queue & (pl.col("now") - since >= limits.waiting_s),
        evidence=pl.format("at its prompt since {}, with {} queued", clock(since), "queued"),
        confidence=0.9,
        onset_at=pl.max_horizontal(activity_began_at(), "queued_since"),
        subject=pl.col("idle_peer"),
    )


def imbalance(limits: DetectSettings) -> Rule:
    is_busy = (pl.col("busy_ratio") > limits.imbalance_busy) & pl.col("mid_turn")
    return Rule(
        kind=IncidentKind.IMBALANCE,
        holds=is_busy & _has_queue & pl.col("idle_peer").is_not_null(),
        evidence=pl.format(
            "{}% busy with {} queued, while {} is mostly idle",
            whole(100 * pl.col("busy_ratio")),
            "queued",
            "idle_peer",
        ),
        confidence=0.7,
        onset_at=pl.max_horizontal("queued_since", pl.col("now") - WINDOW_S),
        hold_s=pl.lit(limits.waiting_s),
        subject=pl.col("idle_peer"),
    )
