"""Builds the KPIs page's view: overall, over time, by kind of incident and by instance."""

from dataclasses import dataclass

import polars as pl

from fleetward.api.selection import Selection
from fleetward.api.views.context import SINCE, Scope, ViewContext
from fleetward.api.views.fleet import IN_PERIOD
from fleetward_analytics.kpis import counted_incidents, incident_kpis, state_kpis
from fleetward_core.views.kpis import Kpi, KpiPoint, KpisView
from fleetward_core.vocabulary import State

_TREND_POINTS = 8
_INSTANCES_SHOWN = 10


@dataclass(frozen=True)
class KpiPeriod:
    """The incidents and state intervals of a period, from which its KPIs are computed."""

    troubles: pl.DataFrame
    states: pl.DataFrame

    @classmethod
    def load(cls, context: ViewContext, since: float, chosen: Selection) -> "KpiPeriod":
        database, parameters = context.queries.database, {"since": since, **chosen.parameters}
        incidents = database.select(
            "incidents", f"WHERE {IN_PERIOD} AND {chosen.condition('incidents')}", **parameters
        )
        decisions = database.read(
            """SELECT incident_id, action, status, answered_at, worked, epoch(acted_at) AS acted_at
               FROM decisions"""
        )
        states = database.read(
            f"""SELECT instance, state, activity, progressing, epoch(ended_at) AS ended_at,
                    greatest(epoch(started_at), $since) AS started_at
                FROM {chosen.rows("states")} AS chosen WHERE chosen.ended_at >= {SINCE}""",
            **parameters,
        )
        troubles = counted_incidents(pl.DataFrame(incidents), pl.DataFrame(decisions))
        return cls(troubles, pl.DataFrame(states))

    def kpis(self) -> list[Kpi]:
        return [*incident_kpis(self.troubles), *state_kpis(self.states)]

    def between(self, start: float, end: float) -> "KpiPeriod":
        """A part of the period. An incident belongs to the part in which it was detected."""
        times = pl.col("started_at", "ended_at")
        states = self.states.filter(pl.col("ended_at") > start, pl.col("started_at") < end)
        troubles = self.troubles.filter(pl.col("detected_at").is_between(start, end, "right"))
        return KpiPeriod(troubles, states.with_columns(times.clip(start, end)))


def kpis(context: ViewContext, scope: Scope) -> KpisView:
    known = context.queries.instance_records()
    period = KpiPeriod.load(context, scope.since, context.selection(scope, known))
    least = _least_productive(period.states)
    return KpisView(
        kpis=period.kpis(),
        trend=_trend(period, scope),
        by_kind={
            kind: incident_kpis(period.troubles.filter(kind=kind), kind)
            for kind in sorted(period.troubles["kind"].unique())
        },
        by_instance={name: state_kpis(period.states.filter(instance=name)) for name in least},
        names=context.names(known, least),
        agent_time_s=least,
        known=len(known),
    )


def _trend(period: KpiPeriod, scope: Scope) -> list[KpiPoint]:
    """The KPIs in equal steps, over the part of the period that has data."""
    states = period.states
    times = pl.concat([period.troubles["detected_at"], states["started_at"], states["ended_at"]])
    if times.is_empty():
        return []
    first, last = times.to_frame("at").select(a=pl.min("at"), b=pl.max("at")).row(0)
    first = max(first, scope.since) - 0.001
    step_s = (max(last, first) + 0.001 - first) / _TREND_POINTS
    return [
        KpiPoint(at=start + step_s / 2, name=kpi.name, value=kpi.value, basis=kpi.basis)
        for start in (first + point * step_s for point in range(_TREND_POINTS))
        for kpi in period.between(start, start + step_s).kpis()
    ]


def _least_productive(states: pl.DataFrame) -> dict[str, float]:
    """The least productive instances, and the time for which each was observed."""
    length_s = pl.col("ended_at") - pl.col("started_at")
    shares = (
        states.filter(pl.col("state") != State.FINISHED.value)
        .group_by("instance")
        .agg(share=(length_s * pl.col("progressing")).sum() / length_s.sum(), time_s=length_s.sum())
    )
    least = shares.sort("share", "instance").head(_INSTANCES_SHOWN)
    return dict(least.select("instance", "time_s").iter_rows())
