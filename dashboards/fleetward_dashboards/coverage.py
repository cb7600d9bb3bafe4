"""The Fleet page's panel that says what can be seen of each service, and how to see the rest."""

import time

import streamlit as st

from fleetward_core.text import counted, inert
from fleetward_core.views.coverage import NO, CoverageView
from fleetward_dashboards import panels, tables
from fleetward_dashboards.session import Session

_REFRESH_S = 20  # the page is drawn far more often than this changes


def draw(session: Session) -> None:
    read_at, view = st.session_state.get("coverage view", (0.0, None))
    if view is None or time.monotonic() - read_at > _REFRESH_S:
        view = session.view(CoverageView)
        st.session_state["coverage view"] = time.monotonic(), view
    if not view.services:
        return
    panels.heading("What can be seen", "Judged from what each service sent in the last hour.")
    rows = [
        {"Service": service.service}
        | {name.capitalize(): ability.seen for name, ability in service.abilities().items()}
        for service in view.services
    ]
    tables.table("coverage", rows)
    if with_gaps := [service for service in view.services if service.advice()]:
        is_blind = any(NO in list(row.values())[1:] for row in rows)
        title = f"How to see more of {counted(len(with_gaps), 'service')}"
        with st.expander(title, expanded=is_blind, key="switches"):
            for service in with_gaps:
                st.text("\n".join(map(inert, [service.service, *service.advice()])))
