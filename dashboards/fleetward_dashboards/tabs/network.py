"""The Network page: parents and children, waits, load, the task board and stage health."""

import html
import json
from collections.abc import Sequence

import altair as alt
import streamlit as st

from fleetward_core.formatting import cells
from fleetward_core.formatting.state_symbols import marked
from fleetward_core.text import counted, inert
from fleetward_core.views import parse
from fleetward_core.views.network import InstanceLoad, NetworkView
from fleetward_core.views.stages import StageHealthRow
from fleetward_dashboards import charts, panels, tables
from fleetward_dashboards.names import shortened
from fleetward_dashboards.session import Session, connect
from fleetward_dashboards.tabs import board

_EDGES_DRAWN = 30
_LOADS_DRAWN = 20
_HEALTH_MARKS = {"healthy": "●", "degraded": "▼", "failing": "✖", "unknown": "?"}
_NEEDS_A_DAEMON = "This is known only while the daemon runs. `fleetward up` starts it."

_Node = tuple[str, str]  # an instance's name, and that of a sub-agent within it or ""


def draw(session: Session) -> None:
    view = session.view(NetworkView)
    left, right = st.columns(2, gap="medium")
    with left:
        _parents(view)
    with right:
        _waits(view, session)
    panels.heading("Load balance")
    if view.load:
        _load(view.load, view.names)
    else:
        st.caption("No instance is open." if session.is_live else _NEEDS_A_DAEMON)
    board.draw(board.read(session))
    _stages(parse(list[StageHealthRow], json.loads(connect().request("GET", "stages"))))


def _stages(stages: list[StageHealthRow]) -> None:
    panels.heading("Stage health")
    if not stages:
        st.caption("No supervised pipeline has run. The manual's page on stages shows one.")
        return
    rows = [
        cells.of_stage(row) | {"Health": f"{_HEALTH_MARKS[row.health]} {row.health}"}
        for row in stages
    ]
    tables.table("stages", rows)


def _parents(view: NetworkView) -> None:
    links, names = view.family, view.names
    panels.heading("Parents and children")
    if not links:
        st.caption("No instance has named a parent or a lead, or used a sub-agent.")
        return
    edges = [
        (
            (link.parent, ""),
            (link.parent, link.child) if link.is_subagent else (link.child, ""),
            "",
        )
        for link in links
    ]
    _graph(edges, view)
    if len(links) > _EDGES_DRAWN:
        rows = [
            {
                "Parent": names.get(link.parent, link.parent),
                "Child": names.get(link.child, link.child),
            }
            for link in links
        ]
        tables.table("parents", rows, rows_in_view=6)


def _waits(view: NetworkView, session: Session) -> None:
    waits, names = view.waits, view.names
    panels.heading("Who waits for whom")
    if not waits:
        st.caption("Nobody waits for a peer." if session.is_live else _NEEDS_A_DAEMON)
        return
    waits = sorted(waits, key=lambda wait: not wait.in_ring)
    if in_cycles := sum(wait.in_ring for wait in waits):
        st.error(f"⇄ In a cycle, which cannot end by itself: {counted(in_cycles, 'instance')}.")
    cycle_style = f'color="{charts.RED}", fontcolor="{charts.RED}", penwidth=2.5, label=" cycle "'
    _graph(
        [((w.waiter, ""), (w.awaited, ""), cycle_style if w.in_ring else "") for w in waits],
        view,
        # A row of waits would shrink on a phone until it could not be read.
        direction="TB" if len({wait.awaited for wait in waits}) == len(waits) <= 6 else "LR",
    )
    if len(waits) > _EDGES_DRAWN:
        rows = [
            {
                "Instance": names.get(w.waiter, w.waiter),
                "Waits for": names.get(w.awaited, w.awaited),
                "In a cycle": w.in_ring,
            }
            for w in waits
        ]
        tables.table("waits", rows, rows_in_view=6)


def _graph(
    edges: Sequence[tuple[_Node, _Node, str]], view: NetworkView, direction: str = "LR"
) -> None:
    """Names appear only as quoted labels, so none can add a link or an image to the drawing."""
    drawn = edges[:_EDGES_DRAWN]
    nodes = {node: f"n{n}" for n, node in enumerate(end for *ends, _ in drawn for end in ends)}
    lines = [
        f'graph [rankdir={direction}, bgcolor="transparent", nodesep=0.15]',
        'node [shape=box, style="rounded,filled", fontname="sans-serif", fontsize=11, penwidth=0]',
        f'edge [color="{charts.GREY}", fontname="sans-serif", fontsize=10]',
    ]
    names = {node: node[1] or view.names.get(node[0], node[0]) for node in nodes}
    short = shortened(names.values())
    for (instance, subagent), key in nodes.items():
        state = "sub-agent" if subagent else view.states.get(instance, "never seen")
        label = f"{_quoted(short[names[instance, subagent]])}\\n{marked(state)}"
        lines.append(
            f'{key} [label="{label}", tooltip=" ", fillcolor="{charts.colour_of(state)}55"]'
        )
    lines += [f"{nodes[tail]} -> {nodes[head]} [{style}]" for tail, head, style in drawn]
    st.graphviz_chart("digraph {\n" + "\n".join(lines) + "\n}")
    if len(edges) > len(drawn):
        st.caption(f"The first {len(drawn)} of {len(edges):,} are drawn.")


def _quoted(name: str) -> str:
    return html.escape(inert(name)).replace("\\", "\\\\")


def _load(load: list[InstanceLoad], names: dict[str, str]) -> None:
    load = sorted(load, key=lambda row: (-(row.queued or 0), -(row.busy_ratio or 0), row.instance))
    if len(load) > _LOADS_DRAWN:
        half = _LOADS_DRAWN // 2
        st.caption(f"The {half} most and the {half} least loaded, of {len(load):,}.")
        load = load[:half] + load[-half:]
    lanes = charts.lane_labels({r.instance: names.get(r.instance, r.instance) for r in load})
    rows = [
        {
            "instance": lanes[row.instance],
            "busy": row.busy_ratio or 0,
            "note": " · ".join(
                [
                    "busy: no data" if row.busy_ratio is None else f"{row.busy_ratio:.0%}",
                    marked(row.state),
                    *([] if row.queued is None else [f"{row.queued:,} queued"]),
                ]
            ),
        }
        for row in load
    ]
    axis = {"format": "%", "values": [0, 0.25, 0.5, 0.75, 1]}
    base = alt.Chart(tables.as_frame(rows)).encode(
        x=alt.X(
            "busy:Q", title="Busy in the last 5 minutes", scale={"domain": [0, 1.25]}, axis=axis
        ),
        y=charts.labelled_lanes("instance"),
    )
    notes = base.mark_text(align="left", dx=6, color=charts.GREY).encode(text=alt.Text("note:N"))
    chart = base.mark_bar(size=14, color=charts.BLUE) + notes
    charts.draw(chart, charts.LANE_PX * len(rows), "How busy each instance is, and its queue")
