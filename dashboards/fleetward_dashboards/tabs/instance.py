"""The Instance page: one agent's conversation, screen, score, spans and incidents."""

from collections.abc import Sequence
from difflib import get_close_matches

import altair as alt
import streamlit as st

from fleetward_core.formatting import cells
from fleetward_core.formatting.phrases import name_of
from fleetward_core.formatting.state_symbols import marked
from fleetward_core.text import inert
from fleetward_core.views.fleet import ListedInstance
from fleetward_core.views.instance import (
    EventRow,
    InstanceView,
    WaterfallSpan,
)
from fleetward_core.views.kpis import Kpi
from fleetward_core.views.status import InstanceStatus
from fleetward_dashboards import (
    answering,
    charts,
    conversation,
    links,
    panels,
    score,
    tables,
    timeline,
)
from fleetward_dashboards.session import Session, literal, show_toast

_SCREEN_REFRESH_S = 2
_TASK_CHARACTERS = 45
_RESULTS = {"✓ ok": charts.BLUE, "✖ failed": charts.RED}


def draw(session: Session) -> None:
    given = links.subject_of("instance")
    view = session.view(InstanceView, given)
    status = view.status
    if status is None and given:
        _unknown(given, view.others)
        return
    if status is None:
        panels.nothing_to_show(session, view.known)
        return
    name = status.instance

    def label(instance: str) -> str:
        task = view.tasks.get(instance)
        return inert(f"{task[:_TASK_CHARACTERS]} ({instance})" if task else instance)

    with st.container(horizontal=True, vertical_alignment="center"):
        links.pick_subject("instance", name, list(view.others), label)
        st.text(inert(" · ".join(filter(None, (status.client, status.project, status.host)))))
    _summary(status, view.kpis)
    if view.is_elsewhere:
        st.caption("Its conversation, runs, screen and score are on the dashboard of its own host.")
    else:
        _work(view, session, status)
    if view.runs:
        panels.heading("Runs", "Newest first. A run's totals include its sub-agents'.")
        rows = [cells.of_run(row) | {"State": marked(row.state)} for row in view.runs]
        tables.table("runs", rows, rows_in_view=6)
    if view.timeline:
        panels.heading("States")
        timeline.draw(view.timeline, {name: name_of(status)})
    _waterfall(view.spans)
    panels.heading("Incidents")
    tables.incidents(view.incidents, f"None {session.period}.")


def _unknown(given: str, others: Sequence[str]) -> None:
    st.warning(f"There is no instance {literal(given[:200])} in this home folder.")
    st.caption("`fleetward status --all` lists every one on record.")
    alike = [name for name in others if given in name] or get_close_matches(given, others)
    for name in alike[:3]:
        links.link("instance", name, literal(name))
    links.to_fleet()


def _work(view: InstanceView, session: Session, status: ListedInstance) -> None:
    name, is_live = status.instance, session.is_live and status.is_open
    if is_live:
        st.fragment(_dialog, run_every=_SCREEN_REFRESH_S)(session, name)
    left, right = st.columns([3, 2], gap="medium")
    with left:
        conversation.draw(session, name)
        if is_live:
            answering.message_box(name)
            st.fragment(_screen, run_every=_SCREEN_REFRESH_S)(session, name)
        if view.work_log:
            panels.heading("Work log")
            tables.table(
                "work log", [cells.of_work(e) for e in reversed(view.work_log)], rows_in_view=6
            )
    with right:
        score.draw(view.scores, "now" if is_live else "at its end")
        _events(view.steps)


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
        with st.container(horizontal=True, gap="large", key="figures"):
            for label, value in figures.items():
                st.metric(label, value.replace("-", "no data"), width="content")


def _dialog(session: Session, name: str) -> None:
    answering.for_instance(name, answering.screen_of(session, name).question)
    show_toast()  # a click in this fragment redraws nothing else


def _screen(session: Session, name: str) -> None:
    if text := answering.screen_of(session, name).screen:
        panels.heading("Screen")
        panels.screen(text)


def _result(row: EventRow | WaterfallSpan) -> str:
    return "✖ failed" if row.ok is False else "✓ ok"


def _waterfall(spans: Sequence[WaterfallSpan]) -> None:
    if not spans:
        return
    panels.heading("Latest spans")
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
        y=charts.lanes("row", labelLimit=165, labelOverlap=False, **labels).sort("ascending"),
        color=charts.legend("result", _RESULTS),
        tooltip=[charts.time_tip("start", "from"), alt.Tooltip("took:N"), alt.Tooltip("result:N")],
    )
    # The tick shows a span that is too short for its bar to be seen.
    chart = base.mark_bar(size=10).encode(x2=alt.X2("end:T")) + base.mark_tick(
        size=10, thickness=2, opacity=1
    )
    charts.draw(chart, 16 * len(rows), "The latest spans as a waterfall")


def _events(events: Sequence[EventRow]) -> None:
    if not events:
        return
    panels.heading("Latest calls and messages")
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
            x=charts.time_axis("at", 4),
            y=charts.lanes("kind").sort("ascending"),
            color=charts.legend("result", _RESULTS),
            shape=alt.Shape("result:N", title=None, scale=shapes),
            tooltip=[charts.time_tip("at", "at"), alt.Tooltip("name:N"), alt.Tooltip("result:N")],
        )
    )
    kinds = len({row["kind"] for row in rows})
    charts.draw(chart, charts.LANE_PX * kinds, "Calls and messages in time")
