"""The Fleet page: what waits for a person, each instance's state, incidents and cost."""

import time
from collections import Counter

import streamlit as st
from streamlit import column_config as column

from fleetward_core.client import Row
from fleetward_core.formatting.cells import context_use, marks_of
from fleetward_core.formatting.figures import figure, moment, seconds
from fleetward_core.formatting.phrases import cost_notes, name_of
from fleetward_core.formatting.state_symbols import STATE_MARKS, marked
from fleetward_core.text import counted
from fleetward_core.views.fleet import FleetView, ListedInstance
from fleetward_dashboards import cards, charts, coverage, panels, tables, timeline
from fleetward_dashboards.session import Session
from fleetward_dashboards.tabs import board

_COLUMNS = {
    "State": column.MultiselectColumn(
        options=[marked(state) for state in STATE_MARKS],
        color=[f"{charts.colour_of(state)}55" for state in STATE_MARKS],
        width=135,
    ),
    "For": column.Column(help="Time in this state", width=70),
    "Task": column.TextColumn(width=260),
    "Waits for": column.TextColumn(width=130),
    "Per hour": column.NumberColumn(format="dollar", help="Its spending in the last 5 minutes"),
    "Context": column.Column(help="How full its context is: a share, or else tokens"),
    "Score": column.NumberColumn(format="%.2f", help="How unusual its work is, from 0 to 1"),
    "Trend": column.LineChartColumn(
        help="The score in the last few minutes", y_min=0.3, y_max=0.9, color=charts.BLUE, width=90
    ),
    "Busy": column.ProgressColumn(
        help="Of the last 5 minutes", format="%.0f%%", max_value=100, color=charts.GREY, width=100
    ),
    "Calls": column.NumberColumn(format="localized"),
    "Cost": column.NumberColumn(
        format="dollar", help="Of its conversation, or of all its requests"
    ),
}


def draw(session: Session) -> None:
    view = session.view(FleetView)
    # One container, so that the tables below stay as they are when a card comes or goes.
    with st.container():
        if view.known or view.needs_you or view.problems:
            _needs_you(view, session)
    if not view.instances:
        panels.nothing_to_show(session, view.known)
        coverage.draw(session)
        return
    _totals(view, session)
    _instances(view.instances, board.tasks_held(board.read(session)), _notes(view, session))
    if view.matching > len(view.instances):
        st.caption(f"The first {len(view.instances):,} of {view.matching:,} are listed.")
    if view.timeline:
        drawn = len({bar.instance for bar in view.timeline})
        some = f"Of the first {drawn} in the list." if drawn < view.matching else None
        panels.heading("Timeline", some)
        timeline.draw(view.timeline, {row.instance: name_of(row) for row in view.instances})
    panels.heading("Incidents")
    tables.incidents(view.incidents, f"None {session.period}.")
    coverage.draw(session)


def _needs_you(view: FleetView, session: Session) -> None:
    if drawn := cards.arrange(view.needs_you):
        cards.draw(drawn, view.needs_you, session)
    else:
        still_open = sum(r.count for r in view.incident_counts if r.outcome == "open")
        if view.problems:
            st.error("fleetward is failing, so it may miss what needs you. The bar below says why.")
        elif session.is_live and still_open:  # such as those that a pause holds back
            st.info(
                f"Nothing waits for your answer. Still open: {counted(still_open, 'incident')}."
            )
        elif session.is_live:
            st.success("✓ Nothing needs you.")


def _totals(view: FleetView, session: Session) -> None:
    states = Counter(row.state for row in view.instances)
    outcomes = Counter[str]()
    for row in view.incident_counts:
        outcomes[row.outcome] += row.count
    panels.figures(
        (
            "Instances",
            f"{view.matching:,}",
            [f"{states[state]:,} {state}" for state in STATE_MARKS if states[state]],
        ),
        (
            f"Incidents {session.period}",
            f"{outcomes.total():,}",
            [f"{count:,} {outcome}" for outcome, count in outcomes.most_common()],
        ),
        (
            f"Cost {session.period}",
            panels.money(view.spending.cost_usd),
            cost_notes(view.spending),
        ),
    )


def _time_in_state(row: ListedInstance, now: float) -> float | None:
    if not (row.state_since and row.is_open):
        return None
    return max(now - panels.seconds_of(row.state_since), 0)


def _notes(view: FleetView, session: Session) -> dict[str, str]:
    """What people have decided about each instance and its open incidents."""
    notes = {name: ["acting paused"] for name in session.paused}
    for incident in view.incidents:
        if not incident.closed_at:
            notes.setdefault(incident.instance, []).extend(marks_of(incident))
    return {name: ", ".join(dict.fromkeys(marks)) for name, marks in notes.items()}


def _instances(
    rows: list[ListedInstance], tasks_held: dict[str, str], notes: dict[str, str]
) -> None:
    now = time.time()
    shown: list[Row] = [
        {
            "State": [marked(row.state)],  # first, so that no long name pushes it off a phone
            "Instance": name_of(row),
            "Note": notes.get(row.instance) or None,
            "For": seconds(_time_in_state(row, now)),
            "Waits for": row.waiting_for,
            "Task": tasks_held.get(row.instance) or row.task,
            "Score": row.score,
            "Trend": row.trend if len(row.trend) > 1 else None,
            "Busy": None if row.busy_ratio is None else 100 * row.busy_ratio,
            "Calls": row.tool_calls,
            "Cost": row.cost_usd,
            "Per hour": row.cost_per_hour,
            "Context": figure(context_use(row) or "-", row.context_tokens),
            "Project": row.project,
            "Last seen": moment(None if row.is_open else row.last_seen_at),
        }
        for row in rows
    ]
    for name in [name for name in shown[0] if all(row[name] in (None, "-") for row in shown)]:
        for row in shown:  # history has no scores or waits, and a pane alone no calls
            del row[name]
    tables.table("instances", shown, _COLUMNS, ("instance", [row.instance for row in rows]))
