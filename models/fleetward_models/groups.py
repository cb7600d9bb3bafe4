"""Detects trouble in a group of instances: an outage of the fleet, or a shift in a service."""

from collections.abc import Iterator
from functools import lru_cache

import polars as pl

from fleetward_analytics.frames import collected, is_one_of, with_steps
from fleetward_analytics.services import RECENT_S
from fleetward_core.incidents import Assessment, Finding
from fleetward_core.provider_errors import CONTEXT_FULL
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import FLEET, Activity, IncidentKind, State
from fleetward_models.detectors.base import whole

# The detectors that assess a group. Those that assess one instance are in `detectors`.
OUTAGE, SERVICE_SHIFT = GROUP_DETECTORS = ("outage", "service_shift")

_SERVICE_HOLD_S = 60
_SIGMAS = 4
_FLEET_COLUMNS = (
    "now", "is_main", "outage", "hit", "is_down", "mid_turn", "activity_since", "step_at",
    "work_at", "work_seen_at",
)  # fmt: skip

_parked = (
    is_one_of("activity", Activity.AT_PROMPT)
    & pl.col("pane_detail").is_not_null()
    & pl.col("pane_status").ne_missing(CONTEXT_FULL)  # which is no fault of the provider
)
_crashed = is_one_of("activity", Activity.EXITED) & pl.col("clean_exit").eq_missing(False)
_down_for_s = (
    pl.when(pl.col("in_pane") & (_parked | _crashed)).then("activity_s").otherwise("dead_for_s")
)
_is_down = _down_for_s.is_not_null()


def with_outages(features: pl.DataFrame, limits: DetectSettings) -> pl.DataFrame:
    """Adds the columns `hit`, `is_down` and `outage`.

    An instance is hit if it has just died or got a provider's error. A tick has an outage if
    most of the instances at work are hit.
    """
    return with_steps(features, *_outage_steps(limits))


@lru_cache(maxsize=16)
def _outage_steps(limits: DetectSettings) -> list[dict[str, pl.Expr]]:
    refused = pl.col("provider_failing") & (pl.col("now") - pl.col("refused_at") < limits.outage_s)
    hit = (
        is_one_of("activity", Activity.RETRYING)
        | (pl.col("maybe_mid_turn") & refused)
        | (_down_for_s < limits.outage_s)
    )
    count = (pl.col("hit") & pl.col("is_main")).sum().over("now")
    at_work = ((pl.col("hit") | pl.col("mid_turn")) & pl.col("is_main")).sum().over("now")
    outage = (count >= limits.outage_instances) & (2 * count > at_work)
    return [{"hit": hit.fill_null(False), "is_down": _is_down}, {"outage": outage}]


def assess_fleet(features: pl.DataFrame, limits: DetectSettings) -> Iterator[Assessment]:
    """Yields an assessment of the whole fleet for each tick."""
    ticks = collected(
        features[_FLEET_COLUMNS]
        .lazy()
        .filter("is_main")
        .group_by("now")
        .agg(_fleet_figures(limits))
    )
    for now, holds, hit, at_work, onset_at, at_rest, since, *work in ticks.iter_rows():
        evidence = f"{hit} of {at_work} instances at work got provider errors or died together"
        finding = Finding(OUTAGE, IncidentKind.OUTAGE, 0.9, evidence, onset_at or now, 0)
        yield group_assessment(
            FLEET, now, finding if holds else None, since if at_rest else None, *work
        )


@lru_cache(maxsize=16)
def _fleet_figures(limits: DetectSettings) -> list[pl.Expr]:
    # An outage ends when few instances are still down, however long ago they failed.
    few_are_down = (pl.col("hit") | pl.col("is_down")).sum() < limits.outage_instances
    failed_at = pl.when("is_down").then("activity_since").otherwise("step_at")
    return [
        pl.first("outage"),
        pl.sum("hit"),
        (pl.col("hit") | pl.col("mid_turn")).sum().alias("at_work"),
        failed_at.filter("hit").median().alias("onset_at"),
        (few_are_down & ~pl.col("mid_turn").any()).alias("at_rest"),
        pl.max("activity_since"),
        pl.when(few_are_down).then(pl.max("work_at")),
        pl.when(few_are_down).then(pl.max("work_seen_at")),
    ]


def find_shifts(services: pl.DataFrame, limits: DetectSettings) -> Iterator[Assessment]:
    """Assesses each service for a recent rise in its runs' failure rate, duration or cost."""

    def shifted(figure: str) -> pl.Expr:
        return pl.col(f"recent_{figure}") > limits.service_shift * pl.col(f"usual_{figure}")

    usual, recent = pl.col("usual_failure_rate"), pl.col("recent_failure_rate")
    n, m = pl.col("usual_runs"), pl.col("recent_runs")
    pooled = (usual * n + recent * m) / (n + m)
    chance = (pooled * (1 - pooled) * (1 / n + 1 / m)).sqrt()
    evidence = pl.coalesce(
        pl.when(shifted("failure_rate") & (recent - usual > _SIGMAS * chance)).then(
            pl.format("{}% of its runs fail, against {}%", whole(100 * recent), whole(100 * usual))
        ),
        pl.when(shifted("run_s")).then(
            pl.format("a run takes {} s, against {} s", *_medians("run_s", 1))
        ),
        pl.when(shifted("cost")).then(
            pl.format("a run costs ${}, against ${}", *_medians("cost", 4))
        ),
    )
    is_running = pl.col("now") - pl.col("recent_at") < RECENT_S
    enough = pl.min_horizontal("recent_runs", "usual_runs") >= limits.service_runs
    rows = services.filter(pl.col("usual_runs") >= limits.service_runs).select(
        "instance",
        "now",
        pl.when(is_running & enough).then(pl.format("{} in the hour before", evidence)),
        "recent_at",
        is_running.alias("is_running"),
    )
    for name, now, description, last_at, running in rows.iter_rows():
        finding = description and Finding(
            SERVICE_SHIFT,
            IncidentKind.DEGRADED,
            0.8,
            description,
            now - RECENT_S / 2,
            _SERVICE_HOLD_S,
        )
        yield group_assessment(name, now, finding, None if running else last_at, last_at, last_at)


def _medians(figure: str, digits: int) -> list[pl.Expr]:
    return [pl.col(f"{period}_{figure}").round(digits) for period in ("recent", "usual")]


def group_assessment(
    name: str,
    now: float,
    finding: Finding | None,
    at_rest_since: float | None,
    work_at: float | None,
    work_seen_at: float | None,
) -> Assessment:
    """Builds the assessment of a group, so that its incidents open and close like any other."""
    return Assessment(
        instance=name,
        at=now,
        activity=Activity.WORKING if at_rest_since is None else Activity.AT_PROMPT,
        activity_since=at_rest_since or now,
        state=State.HEALTHY,
        work_at=work_at,
        work_seen_at=work_seen_at,
        findings=(finding,) if finding else (),
        is_group=True,
    )
