"""From events to assessments: the one path that live running, replay and tests all take."""

from collections.abc import Iterator

import polars as pl

from fleetward_analytics.features import compute_features
from fleetward_analytics.frames import is_one_of
from fleetward_core.incidents import Assessment, Finding
from fleetward_core.settings import Detect
from fleetward_core.vocabulary import Activity, State
from fleetward_models.detectors import DETECTORS
from fleetward_models.forest import Forest


def assess(
    events: pl.DataFrame, points: pl.DataFrame, limits: Detect, forest: Forest
) -> Iterator[Assessment]:
    """One for each point, by instance and then by time."""
    features = compute_features(events, points, limits)
    features = features.with_columns(forest.score(features)).with_row_index("point")
    findings = _findings(features, limits)
    rows = features.select(
        "point",
        "instance",
        "activity",
        "activity_since",
        "score",
        "busy_ratio",
        "progressing",
        "work_at",
        "work_seen_at",
        "unbound",
        at="now",
        state=_state(limits),
    )
    for row in rows.iter_rows(named=True):
        row["activity"], row["state"] = Activity(row["activity"]), State(row["state"])
        yield Assessment(findings=tuple(findings.get(row.pop("point"), ())), **row)


def _findings(features: pl.DataFrame, limits: Detect) -> dict[int, list[Finding]]:
    found: dict[int, list[Finding]] = {}
    for detector in DETECTORS:
        claim = detector(limits)
        holding = features.filter(claim.holds).select(
            "point",
            evidence=claim.evidence,
            onset_at=pl.coalesce(claim.onset_at, "now"),
            hold_s=claim.hold_s,
        )
        for point, evidence, onset_at, hold_s in holding.iter_rows():
            found.setdefault(point, []).append(
                Finding(detector.__name__, claim.kind, claim.confidence, evidence, onset_at, hold_s)
            )
    return found


def _state(limits: Detect) -> pl.Expr:
    """The state of an instance that has no incident."""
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
