"""Computes the KPIs, such as MTTD, MTTR and uptime, from incidents, decisions and states.

A KPI with no data has the value None, never 0 or 100%.
"""

from dataclasses import replace
from typing import cast

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_core.incident_kinds import KINDS
from fleetward_core.text import duration
from fleetward_core.views.kpis import Kpi
from fleetward_core.vocabulary import (
    MID_TURN,
    Action,
    Activity,
    DecisionStatus,
    IncidentKind,
    Outcome,
    State,
    Verdict,
)


def compute_kpis(
    incidents: pl.DataFrame, decisions: pl.DataFrame, states: pl.DataFrame
) -> list[Kpi]:
    faults = counted_incidents(incidents, decisions)
    real = _real(faults)
    by_kind = (_mttd(real.filter(kind=kind), kind) for kind in sorted(real["kind"].unique()))
    return [*incident_kpis(faults), *state_kpis(states), *by_kind]


def counted_incidents(incidents: pl.DataFrame, decisions: pl.DataFrame) -> pl.DataFrame:
    """Returns the incidents that KPIs count, with whether a remedy or a person was involved."""
    return _with_involvement(*_without_requests(incidents, decisions))


def incident_kpis(faults: pl.DataFrame, kind: str | None = None) -> list[Kpi]:
    """Computes the KPIs of incidents. Pass `kind` if they are all of one kind."""
    # Nobody could act on an imported incident, so it does not count for resolution.
    live = faults.filter(~pl.col("imported"))
    reviewed, real, person = faults.drop_nulls("verdict"), _real(faults), pl.col("person")
    return [
        _mttd(real, kind),
        _mttr(real),
        _share("false_positive_rate", reviewed, is_one_of("verdict", Verdict.WRONG), "reviewed"),
        _share_of_closed("autonomous_resolution", live, pl.col("mended") & ~person),
        _share_of_closed("user_intervention", live, person),
    ]


def state_kpis(states: pl.DataFrame) -> list[Kpi]:
    """Computes uptime and productive time."""
    return [_with_met(_uptime(states)), _with_met(_productive_time(states))]


_SLOW_KINDS = tuple(kind for kind, spec in KINDS.items() if spec.is_slow)
_MTTR_TARGET_S = 300
_MOST_UNRECOVERED = 0.1  # above this share, the 90th percentile of recovery is "never"
_TROUBLED = (
    State.STUCK,
    State.LOOPING,
    State.ERROR_LOOP,
    State.DEADLOCKED,
    State.BLOCKED,
    State.RATE_LIMITED,
    State.DEAD,
)
_SHARES = {
    "false_positive_rate": ("False positives", 0.05, True),
    "autonomous_resolution": ("Autonomous resolution", 0.70, False),
    "user_intervention": ("User intervention", 0.10, True),
}


def _real(faults: pl.DataFrame) -> pl.DataFrame:
    return faults.filter(~is_one_of("verdict", Verdict.WRONG))


def _without_requests(
    incidents: pl.DataFrame, decisions: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Drops request incidents, and credits their decisions to incidents open at the time."""
    is_request = is_one_of("kind", IncidentKind.REQUEST)
    faults = incidents.filter(~is_request)
    during = (
        incidents.filter(is_request)
        .select("instance", incident_id="id", asked_at="detected_at")
        .join(faults, on="instance")
        .filter(pl.col("asked_at").is_between("detected_at", pl.coalesce("closed_at", "asked_at")))
    )
    credited = decisions.join(during.select("incident_id", trouble="id"), on="incident_id")
    # A request closes once it is delivered, so its own `worked` says nothing of the trouble.
    credited = credited.with_columns(incident_id="trouble", worked=pl.lit(None, pl.Boolean))
    return faults, pl.concat([decisions, credited.drop("trouble")])


def _with_involvement(incidents: pl.DataFrame, decisions: pl.DataFrame) -> pl.DataFrame:
    # `worked` is the supervisor's judgement. The times decide where it has given none.
    may_have_worked = is_one_of("status", DecisionStatus.CONFIRMED) & pl.col("worked").ne_missing(
        False
    )
    involved = decisions.group_by("incident_id").agg(
        acted=may_have_worked.any(),
        acted_at=pl.col("acted_at").filter(may_have_worked).min(),
        person=(is_one_of("action", Action.ESCALATE) | pl.col("answered_at").is_not_null()).any(),
    )
    return incidents.join(involved, left_on="id", right_on="incident_id", how="left").with_columns(
        person=pl.col("person").fill_null(False)
        | is_one_of("outcome", Outcome.DISMISSED)
        | pl.col("acknowledged_at").is_not_null(),
        mended=pl.col("acted").fill_null(False)
        & (pl.col("acted_at") < pl.col("closed_at")).fill_null(True)
        & is_one_of("outcome", Outcome.RESOLVED)
        & ~is_one_of("verdict", Verdict.WRONG),
    )


def _mean(frame: pl.DataFrame, value: pl.Expr) -> float | None:
    return cast(float | None, frame.select(value.mean()).item())


def _times(
    frame: pl.DataFrame, seconds: pl.Expr
) -> tuple[float | None, float | None, float | None]:
    """The mean, the median and the 90th percentile."""
    figures = frame.select(a=seconds.mean(), b=seconds.median(), c=seconds.quantile(0.9, "linear"))
    return figures.item(0, 0), figures.item(0, 1), figures.item(0, 2)


def _mttd(incidents: pl.DataFrame, kind: str | None) -> Kpi:
    value, median, p90 = _times(incidents, pl.col("detected_at") - pl.col("onset_at"))
    target = None if kind in _SLOW_KINDS else 120
    label, count = f"MTTD, {kind}" if kind else "MTTD", len(incidents)
    basis = f"{count:,} detected"
    return _with_met(
        Kpi("mttd", label, value, "seconds", target, True, count, basis, kind, median, p90)
    )


def _mttr(incidents: pl.DataFrame) -> Kpi:
    """Averages over the resolved incidents. Unresolved ones can still make it miss its target."""
    # If the verdict on a dismissed incident is taken back, how it ended is still not known.
    incidents = incidents.filter(~is_one_of("outcome", Outcome.DISMISSED))
    lasted_s = pl.coalesce("closed_at", "held_at") - pl.col("detected_at")
    is_resolved, is_open = is_one_of("outcome", Outcome.RESOLVED), pl.col("closed_at").is_null()
    resolved = incidents.filter(is_resolved)
    value, median, p90 = _times(resolved, lasted_s)
    count, unrecovered = len(resolved), len(incidents) - len(resolved)
    basis = f"{count:,} resolved, {incidents['closed_at'].null_count():,} open"
    if unrecovered:
        basis += f"; {unrecovered:,} of {len(incidents):,} not recovered"

    is_overdue = lasted_s >= _MTTR_TARGET_S
    at_least_s = _mean(incidents.filter(is_resolved | is_overdue), lasted_s) or 0
    has_failed = ~is_resolved & (~is_open | is_overdue)
    met: bool | None = True
    if at_least_s >= _MTTR_TARGET_S or (_mean(incidents, has_failed) or 0) > _MOST_UNRECOVERED:
        met = False
    elif not count or unrecovered / len(incidents) > _MOST_UNRECOVERED:
        met = None  # the open ones will decide
    kpi = Kpi(
        "mttr", "MTTR", value, "seconds", _MTTR_TARGET_S, True, count, basis, None, median, p90
    )
    return replace(kpi, met=met, unrecovered=unrecovered)


def _share_of_closed(name: str, incidents: pl.DataFrame, condition: pl.Expr) -> Kpi:
    """Computes a share of closed incidents.

    An open incident that involves a person can no longer resolve autonomously, so it already
    counts when the target is checked.
    """
    is_closed = pl.col("closed_at").is_not_null()
    kpi = _share(name, incidents.filter(is_closed), condition, "closed")
    decided = _share(name, incidents.filter(is_closed | pl.col("person")), condition, "decided")
    if waiting := decided.samples - kpi.samples:
        return replace(kpi, met=decided.met, basis=f"{kpi.basis}, {waiting:,} open with a person")
    return kpi


def _share(name: str, incidents: pl.DataFrame, condition: pl.Expr, among: str) -> Kpi:
    label, target, lower_is_better = _SHARES[name]
    count = len(incidents)
    value, basis = _mean(incidents, condition), f"{count:,} {among}"
    return _with_met(Kpi(name, label, value, "share", target, lower_is_better, count, basis))


def _with_met(kpi: Kpi) -> Kpi:
    """Sets `met`, if the KPI has both a value and a target."""
    if kpi.value is None or kpi.target is None:
        return kpi
    met = kpi.value < kpi.target if kpi.lower_is_better else kpi.value > kpi.target
    return replace(kpi, met=met)


def _covered_s(intervals: pl.DataFrame) -> float:
    """The length of the union of the intervals, which are in the order of their starts."""
    covered_until = pl.col("ended_at").cum_max().shift()
    fresh_s = pl.col("ended_at") - pl.max_horizontal("started_at", covered_until)
    return float(intervals.select(fresh_s.clip(0).sum()).item())


def _uptime(states: pl.DataFrame) -> Kpi:
    in_hand = is_one_of("activity", *MID_TURN, Activity.DIALOG) | is_one_of("state", *_TROUBLED)
    intervals = states.select("started_at", "ended_at", "progressing", in_hand=in_hand)
    intervals = intervals.filter(pl.col("in_hand") | pl.col("progressing")).sort("started_at")
    in_hand_s = _covered_s(intervals)
    value = _covered_s(intervals.filter("progressing")) / in_hand_s if in_hand_s else None
    basis = f"{duration(in_hand_s)} with work in hand"
    return Kpi("uptime", "Uptime", value, "share", 0.95, False, len(states), basis)


def _productive_time(states: pl.DataFrame) -> Kpi:
    length_s = pl.col("length_s")
    observed = states.select("progressing", length_s=pl.col("ended_at") - pl.col("started_at"))
    observed = observed.filter(states["state"] != State.FINISHED.value)
    observed_s, productive_s = observed.select(
        observed=length_s.sum(), productive=length_s.filter("progressing").sum()
    ).row(0)
    value = productive_s / observed_s if observed_s else None
    basis = f"{duration(observed_s)} of agent time"
    return Kpi(
        "productive_time", "Productive time", value, "share", 0.7, False, len(observed), basis
    )
