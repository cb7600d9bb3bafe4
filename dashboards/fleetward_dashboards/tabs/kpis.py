"""The KPIs page: each KPI against its target, over time, by kind of incident and by instance."""

from dataclasses import replace

import altair as alt
import streamlit as st

from fleetward_core.formatting import cells
from fleetward_core.formatting.figures import figure, number, seconds
from fleetward_core.text import duration, iso_time
from fleetward_core.views.kpis import Kpi, KpiPoint, KpisView
from fleetward_dashboards import charts, panels, tables
from fleetward_dashboards.session import Session

_MEANINGS = {
    "mttd": "From the start of the fault to detection",
    "mttr": "From detection to new work",
    "false_positive_rate": "Marked wrong, of those reviewed",
    "autonomous_resolution": "Mended with no person involved",
    "user_intervention": "Needed a person, of those closed",
    "uptime": "Some agent progressed, when there was work",
    "productive_time": "Progressing, of all agent time",
}
_VERDICTS = {
    "yes": ":green-badge[✓ meets {}]",
    "no": ":red-badge[✖ misses {}]",
    "": ":gray-badge[target {}]",
}


def draw(session: Session) -> None:
    view = session.view(KpisView)
    if not view.known:
        st.info("There is nothing to measure yet. The Fleet page says how to connect an agent.")
    elif not view.trend:
        st.info("Nothing was measured with these filters.")
        panels.offer_everything()
    with st.grid(4, min_column_width=250):
        for kpi in view.kpis:
            with st.card(kpi.label, caption=_MEANINGS.get(kpi.name)):
                _card(kpi, [point for point in view.trend if point.name == kpi.name])
    panels.heading("By kind of incident")
    if view.by_kind:
        tables.table("kinds", [_of_kind(*pair) for pair in view.by_kind.items()])
    else:
        st.caption(f"No incidents {session.period}.")
    if view.by_instance:
        panels.heading("Least productive instances")
        rows = [_of_instance(name, view) for name in view.by_instance]
        tables.table("least-productive", rows, opens=("instance", list(view.by_instance)))


def _card(kpi: Kpi, trend: list[KpiPoint]) -> None:
    shown = cells.of_kpi(kpi)
    with st.container(gap=None):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.metric(kpi.label, shown["Value"], label_visibility="collapsed", width="content")
            caveat = " if all count" * _misses_by_those_left_out(kpi)
            st.markdown(_VERDICTS[shown["Met"]].format(f"\\{shown['Target']}{caveat}"))
        spread = ""
        if kpi.median is not None and kpi.p90 is not None:
            spread = f" · median {duration(kpi.median)} · p90 {duration(kpi.p90)}"
        st.caption(kpi.basis + spread)
    if points := [point for point in trend if point.value is not None]:
        _trend(kpi, points, (trend[0].at, trend[-1].at))


def _misses_by_those_left_out(kpi: Kpi) -> bool:
    """The value leaves out open and unrecovered incidents, and the verdict does not."""
    if kpi.met is not False or kpi.value is None or kpi.target is None:
        return False
    return kpi.value < kpi.target if kpi.lower_is_better else kpi.value > kpi.target


def _trend(kpi: Kpi, points: list[KpiPoint], period: tuple[float, float]) -> None:
    is_share = kpi.unit == "share"
    rows = [
        {
            "at": point.at * 1000,
            "value": point.value,
            "figure": cells.of_kpi(replace(kpi, value=point.value))["Value"],
            "basis": point.basis,
        }
        for point in points
    ]
    axis = {
        "tickCount": 2,
        **({"format": "%"} if is_share else {"labelExpr": "datum.label + ' s'"}),
    }
    line = (
        alt.Chart(tables.as_frame(rows))
        .mark_line(point={"color": charts.BLUE}, color=charts.BLUE)
        .encode(
            x=charts.time_axis("at", 3).scale(domain=[iso_time(at) for at in period]),
            y=alt.Y("value:Q", title=None, axis=axis, scale={"domain": [0, 1]} if is_share else {}),
            tooltip=[
                charts.time_tip("at", "around"),
                alt.Tooltip("figure:N"),
                alt.Tooltip("basis:N"),
            ],
        )
    )
    target = alt.Chart(tables.as_frame([{"value": kpi.target}]))
    rule = target.mark_rule(color=charts.GREY, strokeDash=[4, 3]).encode(y=alt.Y("value:Q"))
    charts.draw(line + rule, 70, f"{kpi.label} over time, with its target as a dashed line")


def _figure(kpi: Kpi) -> str:
    shown = cells.of_kpi(kpi)
    return figure({"yes": "✓ ", "no": "✖ ", "": ""}[shown["Met"]] + shown["Value"], kpi.value)


def _of_kind(kind: str, kpis: list[Kpi]) -> cells.Cells:
    row = {"Kind": kind}
    for kpi in kpis:
        label = kpi.label.removesuffix(f", {kind}")
        row[label] = _counted(kpi)
        if kpi.unrecovered is not None:
            row["Not recovered"] = number(kpi.unrecovered)
        if kpi.unit == "seconds":
            times = [time_s for time_s in (kpi.median, kpi.p90) if time_s is not None]
            row[f"{label} median, p90"] = figure(", ".join(map(duration, times)), kpi.median)
    return row


def _counted(kpi: Kpi) -> str:
    return figure(f"{_figure(kpi)}  (n = {kpi.samples:,})", kpi.value)


def _of_instance(name: str, view: KpisView) -> cells.Cells:
    by_name = {kpi.name: kpi for kpi in view.by_instance[name]}
    return {
        "Instance": view.names.get(name, name),
        "Productive time": _figure(by_name["productive_time"]),
        "Uptime": _figure(by_name["uptime"]),
        "Agent time": seconds(view.agent_time_s.get(name)),
    }
