"""Runs the detectors over scored features, and gives an assessment of each instance and tick.

The daemon, replay and evaluation all use this module, so they find the same incidents.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from itertools import repeat
from operator import attrgetter
from typing import Any

import polars as pl

from fleetward_analytics.frames import by_limits, collected, is_one_of
from fleetward_analytics.services import service_features
from fleetward_core.incident_kinds import KINDS
from fleetward_core.incidents import Assessment, Finding
from fleetward_core.settings import DetectSettings, Settings
from fleetward_core.vocabulary import FLEET, Activity, IncidentKind, State
from fleetward_models.detectors import all_detectors, installed_plugins
from fleetward_models.detectors.base import Detector, Rule
from fleetward_models.groups import assess_fleet, find_shifts, with_outages
from fleetward_models.teams import with_teams

_LOOPS = (IncidentKind.LOOP, IncidentKind.ERROR_LOOP)
_QUIET = (State.HEALTHY, State.WAITING, State.IDLE, State.UNKNOWN)
# Much quicker than calling the enum.
_ACTIVITIES = {each.value: each for each in Activity}
_STATES = {each.value: each for each in State}
_ABSENT: dict[str, Iterable[Any]] = {
    "others": repeat(()),
    "ended": repeat(None),
    "is_group": repeat(False),
}


def with_peers(features: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Adds the features that depend on the other instances of the same tick."""
    return with_teams(with_outages(features, settings.detect))


def assess(
    scored: pl.DataFrame, settings: Settings, suspects: set[str] | None = None
) -> list[Assessment]:
    """Returns an assessment for each instance and for the fleet at each tick, in order of time.

    `suspects` is for a caller that wants only incidents: those with a finding are added to it, and
    the rest are left out.
    """
    scored = with_peers(scored, settings)
    if suspects is not None and scored["outage"].any():
        suspects.add(FLEET)
    is_fleet_wanted = suspects is None or FLEET in suspects
    assessments = list(assess_fleet(scored, settings.detect)) if is_fleet_wanted else []
    for limits, part in by_limits(scored, settings):
        assessments += assess_instances(part, limits, suspects=suspects)
    return sorted(assessments, key=attrgetter("at", "instance"))


def assess_services(
    endings: pl.DataFrame, ticks: pl.DataFrame, settings: Settings
) -> list[Assessment]:
    """Returns an assessment of each service's short runs at each tick."""
    parts = by_limits(service_features(endings, ticks), settings)
    return [assessment for limits, part in parts for assessment in find_shifts(part, limits)]


def assess_instances(
    scored: pl.DataFrame,
    limits: DetectSettings,
    detectors: Sequence[Detector] | None = None,
    suspects: set[str] | None = None,
) -> Iterator[Assessment]:
    """Yields an assessment for each instance and tick. The rows must have their peer features."""
    findings = _findings(scored, limits, all_detectors() if detectors is None else detectors)
    rows = collected(scored.lazy().select(_fields(limits)))
    points: Iterable[int] = range(len(rows))
    if suspects is not None:
        suspects.update(scored["instance"].gather(list(findings)))
        points = rows["instance"].is_in(list(suspects)).arg_true().to_list()
        rows = rows[points]
    columns: dict[str, Iterable[Any]] = {**_ABSENT, **rows.to_dict(as_series=False)}
    columns["activity"] = map(_ACTIVITIES.get, columns["activity"])
    columns["state"] = map(_STATES.get, columns["state"])
    columns["findings"] = map(findings.get, points, repeat(()))
    others: dict[tuple[str, float], list[Assessment]] = {}
    mains = []
    # Arguments by name would take three times as long.
    assessments = map(Assessment, *(columns[each.name] for each in fields(Assessment)))
    for assessment, is_past in zip(assessments, columns["is_past"], strict=True):
        if assessment.is_main:
            mains.append(assessment)
        elif not is_past or (assessment := _as_ended(assessment)).ended:
            others.setdefault((assessment.instance, assessment.at), []).append(assessment)
    for main in mains:
        rest = others.get((main.instance, main.at))
        yield _with_others(main, rest) if rest else main


def _as_ended(past: Assessment) -> Assessment:
    loops = (each for each in past.findings if each.kind in _LOOPS)
    return replace(past, findings=(), ended=next(loops, None))


def _with_others(main: Assessment, rest: list[Assessment]) -> Assessment:
    """Adds the other runs to the main one, and gives each run the loop of its past row."""
    runs = {each.run: each for each in (*rest, main) if not each.ended}
    for past in filter(attrgetter("ended"), rest):
        gone = replace(past, activity=Activity.EXITED, state=State.FINISHED)
        runs[past.run] = replace(runs.get(past.run, gone), ended=past.ended)
    main = runs.pop(main.run)
    if main.state in _QUIET and any(each.progressing for each in runs.values()):
        main = replace(main, state=State.ACTIVE, progressing=True)
    return replace(main, others=tuple(runs.values()))


@lru_cache(maxsize=128)
def _fields(limits: DetectSettings) -> list[pl.Expr]:
    same = pl.col(
        "instance", "run", "parent_run", "is_main", "waiting_for", "activity", "activity_since",
        "score", "drivers", "busy_ratio", "progressing", "work_at", "work_seen_at", "outage",
        "unbound", "client", "catching_up", "moved_at", "new_turn_at", "delivered_at",
        "blind_at", "is_past", "context_tokens", "context_share", "role",
    )  # fmt: skip
    times = pl.col("beat_at", "replaced_at").fill_null(0)
    lone_tool = pl.when(pl.col("open_calls") == 1).then("open_tool").alias("lone_tool")
    rate = pl.col("run_cost_per_hour").alias("cost_per_hour")
    return [
        same,
        times,
        rate,
        lone_tool,
        (pl.col("interrupted_at") > pl.col("prompted_at")).alias("was_interrupted"),
        pl.col("now").alias("at"),
        untroubled_state(limits).alias("state"),
    ]


def _findings(
    scored: pl.DataFrame, limits: DetectSettings, detectors: Sequence[Detector]
) -> dict[int, tuple[Finding, ...]]:
    """Returns the findings by the number of their row."""
    found: dict[int, tuple[Finding, ...]] = {}
    scored = installed_plugins().with_results(scored, detectors)
    holding = collected(scored.lazy().select(_conditions(tuple(detectors), limits)))
    # An outage is one incident, not one for each instance that it hits.
    is_apart = ~(scored["outage"] & scored["hit"])
    is_running = is_apart & ~scored["is_paused"]  # a paused instance is expected to do nothing
    for detector, holds in zip(detectors, holding.iter_columns(), strict=False):
        if not holds.any():
            continue
        rule, details, columns = _rule(detector, limits)
        holds &= is_apart if KINDS[rule.kind].holds_while_paused else is_running
        rows = collected(scored[columns].lazy().filter(holds).select(details))
        for point, row in zip(holds.arg_true().to_list(), rows.rows(), strict=True):
            finding = Finding(detector.__name__, rule.kind, rule.confidence, *row)
            found[point] = (*found.get(point, ()), finding)
    return found


@lru_cache(maxsize=128)
def _conditions(detectors: tuple[Detector, ...], limits: DetectSettings) -> list[pl.Expr]:
    conditions = [_rule(each, limits)[0].holds.alias(each.__name__) for each in detectors]
    return [*conditions, pl.col("now")]  # or conditions that are all literals would give one row


@lru_cache(maxsize=1024)
def _rule(detector: Detector, limits: DetectSettings) -> tuple[Rule, list[pl.Expr], list[str]]:
    """Returns the rule, the rest of a `Finding`'s fields in order, and the columns of those."""
    rule = detector(limits)
    details = [
        rule.evidence.alias("evidence"),
        pl.coalesce(rule.onset_at, "now").alias("onset_at"),
        rule.hold_s.alias("hold_s"),
        rule.subject.alias("subject"),
        pl.col("lead"),
        pl.col("queued"),
        rule.repeats.alias("repeats"),
        rule.program.alias("program"),
        rule.file.alias("file"),
    ]
    return rule, details, sorted({name for each in details for name in each.meta.root_names()})


def untroubled_state(limits: DetectSettings) -> pl.Expr:
    """An expression for the state of an instance that has no incident."""
    exited = is_one_of("activity", Activity.EXITED)
    at_rest = is_one_of("activity", Activity.AT_PROMPT, Activity.DRAFTING)
    rested_s, has_worked = pl.col("activity_s"), pl.col("step_at").is_not_null()
    cases = (
        (exited & pl.col("in_pane") & pl.col("clean_exit").ne_missing(True), State.DEAD),
        (exited, State.FINISHED),
        (is_one_of("activity", Activity.DIALOG), State.BLOCKED),
        (pl.col("on_person"), State.WAITING),
        (pl.col("now") - pl.col("cycle_at") >= limits.deadlock_s, State.DEADLOCKED),
        (pl.col("progressing"), State.ACTIVE),
        (at_rest & (pl.col("working_children") > 0), State.HEALTHY),
        (at_rest & has_worked & (rested_s >= limits.waiting_s), State.WAITING),
        (at_rest & (rested_s >= limits.idle_s), State.IDLE),
        (is_one_of("activity", Activity.UNKNOWN), State.UNKNOWN),
    )
    return pl.coalesce(
        *(pl.when(condition).then(pl.lit(state.value)) for condition, state in cases),
        pl.lit(State.HEALTHY.value),
    )
