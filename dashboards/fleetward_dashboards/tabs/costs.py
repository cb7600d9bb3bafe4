"""The Costs page: runs ranked by what they wasted, and cost by day, project and model."""

import altair as alt
import streamlit as st
from streamlit import column_config as column

from fleetward_core.formatting import costs
from fleetward_core.formatting.figures import moment
from fleetward_core.formatting.phrases import cost_notes
from fleetward_core.text import counted, duration
from fleetward_core.views.costs import CostShare, CostsView, WastefulRun
from fleetward_core.views.status import DaemonStatus
from fleetward_dashboards import charts, panels, tables
from fleetward_dashboards.session import Session

_FEW_DAYS = 7
_MINUTES = "%.1f min"
_COLUMNS = {
    "Wasted": column.NumberColumn(format="dollar", help="Spent inside its incidents"),
    "Run": column.TextColumn(width=300, help="Its first prompt"),
    "Tokens": column.NumberColumn(format="compact"),
    "Time": column.NumberColumn(format=_MINUTES, help="Inside its incidents"),
    "Cost": column.NumberColumn(format="dollar"),
    "Busy": column.NumberColumn(format=_MINUTES, help="In mid-turn, over the whole run"),
    "Productive": column.NumberColumn(format=_MINUTES, help="In mid-turn and progressing"),
}


def draw(session: Session) -> None:
    view = session.view(CostsView)
    if not view.runs:
        panels.nothing_to_show(session, session.view(DaemonStatus).known)
        return
    _totals(view, session)
    for caveat in costs.caveats(view):
        st.info(caveat)
    panels.heading("Runs by waste", costs.WASTE_MEANING)
    if view.wasteful:
        worst = [row.worst_incident for row in view.wasteful]
        tables.table("wasteful", list(map(_of_run, view.wasteful)), _COLUMNS, ("incident", worst))
    else:
        st.caption(costs.waste_summary(view))
    if view.runs_wrong > len(view.wasteful):
        st.caption(f"The worst {len(view.wasteful):,} of {view.runs_wrong:,} are listed.")
    if priced := [day for day in view.by_day if day.cost_usd is not None]:
        panels.heading("Cost by day")
        _days(priced)
    facets = {"Project": view.by_project, "Model": view.by_model}
    for place, (heading, shares) in zip(st.columns(2), facets.items(), strict=True):
        if shares:
            with place:
                panels.heading(f"Cost by {heading.lower()}")
                tables.table(heading, [_of_share(heading, share) for share in shares], _COLUMNS)


def _totals(view: CostsView, session: Session) -> None:
    waste, checked = view.waste, view.runs - view.runs_unchecked
    panels.figures(
        (
            "Runs that went wrong",
            f"{view.runs_wrong:,}" if checked else "no data",
            [f"of {counted(checked, 'run')} checked {session.period}"],
        ),
        (
            "Spent inside incidents",
            ("no price" if waste.cost_usd is None else panels.money(waste.cost_usd))
            if checked
            else "no data",
            [duration(waste.time_s), counted(waste.tokens, "token")],
        ),
        (f"Cost {session.period}", panels.money(view.spending.cost_usd), cost_notes(view.spending)),
    )


def _of_run(row: WastefulRun) -> dict[str, object]:
    return {
        "Wasted": row.waste.cost_usd,
        "Run": costs.title_of(row),
        "Trouble": ", ".join(row.kinds).replace("_", " "),
        "Time": row.waste.time_s / 60,
        "Tokens": row.waste.tokens,
        "Project": row.project,
        "Client": row.client,
        "Started": moment(row.started_at),
        "Cost": row.cost_usd,
        "Busy": row.busy_s and row.busy_s / 60,
        "Productive": row.productive_s and row.productive_s / 60,
    }


def _of_share(heading: str, share: CostShare) -> dict[str, object]:
    return {heading: share.name or "(none)", "Cost": share.cost_usd, "Tokens": share.tokens}


def _days(days: list[CostShare]) -> None:
    rows = [{"day": day.name, "cost": day.cost_usd, "tokens": day.tokens} for day in days]
    is_few = len(days) <= _FEW_DAYS  # on a scale of time, one day would fill the chart
    bars = (
        alt.Chart(tables.as_frame(rows))
        # The outline keeps a day visible among those of a year.
        .mark_bar(
            color=charts.BLUE,
            stroke=charts.BLUE,
            binSpacing=0,
            opacity=0.8,
            size=32 if is_few else alt.Undefined,
        )
        .encode(
            # A date with no time is parsed as UTC, so any other zone could show the day before.
            x=alt.X(
                "day:O" if is_few else "day:T",
                timeUnit="utcyearmonthdate",
                title=None,
                axis={"tickCount": 6, "labelAngle": 0, "labelOverlap": True},
            ),
            y=alt.Y("cost:Q", title=None, axis={"format": "$,.2~f"}),
            tooltip=[
                alt.Tooltip("day:T", timeUnit="utcyearmonthdate", title="day"),
                alt.Tooltip("cost:Q", format="$,.2f"),
                alt.Tooltip("tokens:Q", format=","),
            ],
        )
    )
    charts.draw(bars, 180, "The cost of each day")
