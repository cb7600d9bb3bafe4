"""Runs the detectors over scored features, and gives an assessment of each instance and tick.

The daemon, replay and evaluation all use this module, so they find the same incidents.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import polars as pl

from fleetward_analytics.frames import by_limits, is_one_of
from fleetward_analytics.services import service_features
from fleetward_core.incident_kinds import KINDS
from fleetward_core.incidents import Assessment, Finding
from fleetward_core.settings import DetectSettings, Settings
from fleetward_core.vocabulary import Activity, State
from fleetward_models.detectors import DETECTORS
from fleetward_models.detectors.base import Detector, Rule
from fleetward_models.groups import assess_fleet, find_shifts, with_outages
from fleetward_models.teams import with_teams


def with_peers(features: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Adds the features that depend on the other instances of the same tick."""
    return with_teams(with_outages(features, settings.detect))


def assess(scored: pl.DataFrame, settings: Settings) -> list[Assessment]:
    """Returns an assessment for each row, and for the fleet at each tick, in order of time."""
    scored = with_peers(scored, settings)
    assessments = list(assess_fleet(scored, settings.detect))
    for limits, part in by_limits(scored, settings):
        assessments += assess_instances(part, limits)
    return sorted(assessments, key=lambda assessment: (assessment.at, assessment.instance))


def assess_services(
    timeline: pl.DataFrame, ticks: pl.DataFrame, settings: Settings
) -> list[Assessment]:
    """Returns an assessment of each service's short runs at each tick."""
    parts = by_limits(service_features(timeline, ticks), settings)
    return [assessment for limits, part in parts for assessment in find_shifts(part, limits)]


def assess_instances(
    scored: pl.DataFrame, limits: DetectSettings, detectors: Sequence[Detector] = DETECTORS
) -> Iterator[Assessment]:
    """Yields an assessment for each row. The rows must already have their peer features."""
    scored = scored.with_row_index("point")
    findings = _findings(scored, limits, detectors)
    rows = scored.select(
        "point",
        "instance",
        "activity",
        "activity_since",
        "score",
        "drivers",
        "busy_ratio",
        "progressing",
        "work_at",
        "work_seen_at",
        "outage",
        "unbound",
        "client",
        "catching_up",
        pl.col("moved_at", "beat_at", "new_turn_at", "delivered_at", "blind_at").fill_null(0),
        at="now",
        state=_state(limits),
    )
    for row in rows.iter_rows(named=True):
        row["activity"], row["state"] = Activity(row["activity"]), State(row["state"])
        yield Assessment(findings=tuple(findings.get(row.pop("point"), ())), **row)


def _findings(
    scored: pl.DataFrame, limits: DetectSettings, detectors: Sequence[Detector]
) -> dict[int, list[Finding]]:
    found: dict[int, list[Finding]] = {}
    rules = {detector.__name__: _rule(detector, limits) for detector in detectors}
    holding = scored.select(rule.holds.alias(name) for name, rule in rules.items())
    for name, rule in rules.items():
        if not holding[name].any():
            continue
        details = scored.filter(holding[name]).select(
            "point",
            "lead",
            "queued",
            evidence=rule.evidence,
            onset_at=pl.coalesce(rule.onset_at, "now"),
            hold_s=rule.hold_s,
            subject=rule.subject,
        )
        for row in details.iter_rows(named=True):
            found.setdefault(row.pop("point"), []).append(
                Finding(name, rule.kind, rule.confidence, **row)
            )
    return found


@lru_cache(maxsize=1024)
def _rule(detector: Detector, limits: DetectSettings) -> Rule:
    rule = detector(limits)
    # An outage is one incident, not one for each instance that it hits.
    in_outage = pl.col("outage") & pl.col("hit")
    # A paused instance is expected to do nothing.
    is_excused = pl.col("is_paused") & (not KINDS[rule.kind].holds_while_paused)
    return replace(rule, holds=rule.holds & ~in_outage & ~is_excused)


@lru_cache(maxsize=128)
def _state(limits: DetectSettings) -> pl.Expr:
    """An expression for the state of an instance that has no incident."""
    exited = is_one_of("activity", Activity.EXITED)
    at_rest = is_one_of("activity", Activity.AT_PROMPT, Activity.DRAFTING)
    rested_s, has_worked = pl.col("activity_s"), pl.col("step_at").is_not_null()
    cases = (
        (exited & pl.col("in_pane") & pl.col("clean_exit").ne_missing(True), State.DEAD),
        (exited, State.FINISHED),
        (is_one_of("activity", Activity.DIALOG), State.BLOCKED),
        (at_rest & has_worked & (rested_s >= limits.waiting_s), State.WAITING),
        (at_rest & (rested_s >= limits.idle_s), State.IDLE),
        (pl.col("progressing"), State.ACTIVE),
        (is_one_of("activity", Activity.UNKNOWN), State.UNKNOWN),
    )
    return pl.coalesce(
        *(pl.when(condition).then(pl.lit(state.value)) for condition, state in cases),
        pl.lit(State.HEALTHY.value),
    )
