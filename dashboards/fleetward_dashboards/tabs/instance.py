"""The Instance page: one agent's screen, spans, calls, score and incidents."""

from collections.abc import Sequence

import altair as alt
import streamlit as st

from fleetward_core.errors import FleetwardError
from fleetward_core.formatting import cells
from fleetward_core.formatting.phrases import name_of
from fleetward_core.formatting.state_symbols import marked
from fleetward_core.text import duration, inert, iso_time, local_time
from fleetward_core.views.instance import (
    EventRow,
    InstanceView,
    ScreenView,
    WaterfallSpan,
    WorkLogEntry,
)
from fleetward_core.views.kpis import Kpi
from fleetward_core.views.status import InstanceStatus
from fleetward_dashboards import charts, links, panels, tables, timeline
from fleetward_dashboards.session import Session

_SCREEN_REFRESH_S = 2
_RESULTS = {"✓ ok": charts.BLUE, "✖ failed": charts.RED}


def draw(session: Session) -> None:
    view = session.view(InstanceView, links.subject_of("instance"))
    status = view.status
    if status is None:
        panels.nothing_to_show(session, view.known)
        return
    name = status.instance
    with st.container(horizontal=True, vertical_alignment="center"):
        links.pick_subject("instance", name, list(view.others), inert)
        st.text(inert(" · ".join(filter(None, (status.client, status.project, status.host)))))
    _summary(status, view.kpis)
    if view.runs:
        panels.heading("Runs", "Newest first. A run's totals include its sub-agents'.")
        rows = [cells.of_run(row) | {"State": marked(row.state)} for row in view.runs]
        tables.table("runs", rows, rows_in_view=6)
    if view.timeline:
        panels.heading("States")
        timeline.draw(view.timeline, {name: name_of(status)})
    if view.is_elsewhere:
        st.caption(
            "Its runs, screen, calls, score and work log are on the dashboard of its own host."
        )
    else:
        _work(view, session, name)
    panels.heading("Incidents")
    tables.incidents(view.incidents, f"None {session.period}.")


def _work(view: InstanceView, session: Session, name: str) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        panels.heading("Screen")
        st.fragment(_screen, run_every=_SCREEN_REFRESH_S if session.is_live else None)(
            session, name
        )
        panels.heading("Latest spans")
        _waterfall(view.spans)
    with right:
        panels.heading("Score, and features against baseline")
        if view.scores.score is not None:
            charts.score_history(view.scores.history)
            panels.features(view.scores)
    panels.heading("Calls and messages")
    _events(view.steps, session)
    panels.heading("Work log")
    _work_log(view.work_log)


def _summary(status: InstanceStatus, kpis: Sequence[Kpi]) -> None:
    shown, shares = cells.of_status(status), {row.name: cells.of_kpi(row) for row in kpis}
    figures = {
        "State": marked(status.state),
        "Activity": status.activity.replace("_", " "),
        "Productive": shares["productive_time"]["Value"],
        "Uptime": shares["uptime"]["Value"],
        **{label: shown[label] for label in ("Calls", "Failed", "Tokens in", "Tokens out", "Cost")},
    }
    with st.container(border=True):
        if status.task:
            st.text(inert(status.task))
        if status.waiting_for:
            st.text(inert(f"It waits for {status.waiting_for}."))
        with st.container(horizontal=True, gap="large"):
            for label, value in figures.items():
                st.metric(label, value.replace("-", "no data"), width="content")


def _screen(session: Session, name: str) -> None:
    try:
        text = session.view(ScreenView, name).screen
    except FleetwardError:
        text = None
    if text:
        panels.screen(text)
    else:
        st.caption("It is in no pane that is being watched.")


def _result(row: EventRow | WaterfallSpan) -> str:
    return "✖ failed" if row.ok is False else "✓ ok"


def _waterfall(spans: Sequence[WaterfallSpan]) -> None:
    if not spans:
        st.caption("It has told of no spans or timed calls.")
        return
    # A run's own span may have begun long before its latest calls, and would squeeze them.
    first = min(span.start for span in spans if span.depth == max(s.depth for s in spans))
    first = min([first, *(span.start for span in spans if span.end <= first)])
    rows = [
        {
            "row": f"{number:02}{'│ ' * span.depth}{'✖ ' * (not span.ok)}{span.name}",
            "start": max(span.start, first) * 1000,
            "end": span.end * 1000,
            "took": f"{span.end - span.start:,.3f} s",
            "result": _result(span),
        }
        for number, span in enumerate(spans)
    ]
    labels = {"labelExpr": "slice(datum.label, 2)", "labelAlign": "left", "labelPadding": 170}
    base = alt.Chart(tables.as_frame(rows)).encode(
        x=charts.time_axis("start", 4),
        y=charts.lanes("row", labelLimit=165, labelOverlap=False, **labels),
        color=charts.legend("result", _RESULTS),
        tooltip=[charts.time_tip("start", "from"), alt.Tooltip("took:N"), alt.Tooltip("result:N")],
    )
    # The tick shows a span that is too short for its bar to be seen.
    chart = base.mark_bar(size=10).encode(x2=alt.X2("end:T")) + base.mark_tick(
        size=10, thickness=2, opacity=1
    )
    charts.draw(chart, 16 * len(rows), "The latest spans as a waterfall")


def _work_log(entries: Sequence[WorkLogEntry]) -> None:
    rows = [cells.of_work(entry) for entry in reversed(entries)]
    if rows:
        tables.table("work log", rows, rows_in_view=6)
    else:
        st.caption("It has reported no status or checkpoint. An agent can, by the SDK or MCP.")


def _events(events: Sequence[EventRow], session: Session) -> None:
    if not events:
        st.caption(f"None {session.period}. A pane alone does not tell of calls.")
        return
    rows = [
        {
            "at": event.at * 1000,
            "kind": event.kind.replace("_", " "),
            "name": event.name or "",
            "result": _result(event),
        }
        for event in events
    ]
    shapes = {"domain": list(_RESULTS), "range": ["circle", "triangle-down"]}
    chart = (
        alt.Chart(tables.as_frame(rows))
        .mark_point(filled=True, size=50, opacity=0.9)
        .encode(
            x=charts.time_axis("at"),
            y=charts.lanes("kind"),
            color=charts.legend("result", _RESULTS),
            shape=alt.Shape("result:N", title=None, scale=shapes),
            tooltip=[charts.time_tip("at", "at"), alt.Tooltip("name:N"), alt.Tooltip("result:N")],
        )
    )
    kinds = len({row["kind"] for row in rows})
    charts.draw(chart, charts.LANE_PX * kinds, "Calls and messages in time")
    listed = [
        {
            "Time": local_time(iso_time(event.at) or ""),
            "Kind": row["kind"],
            "Name": event.name,
            "Result": None if event.ok is None else row["result"],
            "Took": event.started_at and duration(event.at - event.started_at),
            "Sub-agent": event.subagent,
            "Text": event.detail,
        }
        for event, row in zip(events, rows, strict=True)
    ]
    tables.table("steps", listed[::-1], rows_in_view=6)
