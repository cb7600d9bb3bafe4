"""Draws what surrounds every page: the filters and the status bar. Also refreshes the page."""

from functools import partial

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from fleetward_core.errors import FleetwardError
from fleetward_core.views.status import DaemonStatus
from fleetward_dashboards import links, status_bar
from fleetward_dashboards.session import Session, show_toast
from fleetward_dashboards.tabs import Tab

_PERIODS = {
    "1h": (3600, "in the last hour"),
    "12h": (12 * 3600, "in the last 12 hours"),
    "24h": (86_400, "in the last 24 hours"),
    "7d": (7 * 86_400, "in the last 7 days"),
    "All": (None, "on record"),
}
# A large fleet's views take the daemon longer to build, so they are refreshed less often.
_LARGE_FLEET = 200
_SLOWER_BY = 4


def page_of(tab: Tab) -> StreamlitPage:
    is_first = tab.path == "fleet"
    return st.Page(partial(_draw, tab), title=tab.title, url_path=tab.path, default=is_first)


def _draw(tab: Tab) -> None:
    daemon = status_bar.draw()
    if daemon is None:
        return
    session = _filters(daemon)
    every_s = tab.refresh_s * (_SLOWER_BY if daemon.known > _LARGE_FLEET else 1)
    # Stored history changes only by an import, and the status bar notices that.
    st.fragment(_body, run_every=every_s if session.is_live else None)(tab, session)


def _body(tab: Tab, session: Session) -> None:
    try:
        tab.draw(session)
    except FleetwardError as error:
        st.warning("This page cannot be shown.")
        st.text(str(error))
        st.button("Try again")
    show_toast()
    links.go_if_asked()


def _filters(daemon: DaemonStatus) -> Session:
    period = _chosen("period")
    if period not in _PERIODS:
        period = "24h" if daemon.is_live else "All"
    places = {key: _chosen(key) for key in ("project", "host")}
    options = {"project": daemon.project, "host": daemon.host}
    st.session_state.update(period=period, **places)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.segmented_control(
            "Period",
            list(_PERIODS),
            required=True,
            key="period",
            on_change=partial(_choose, "period"),
            label_visibility="collapsed",
        )
        for key, place in places.items():
            st.selectbox(
                key.title(),
                sorted({*options[key], *filter(None, [place])}),
                index=None,
                placeholder=f"All {key}s",
                key=key,
                on_change=partial(_choose, key),
                label_visibility="collapsed",
                width=200,
            )
    last_s, words = _PERIODS[period]
    return Session(daemon.is_live, daemon.port, words, {"last_s": last_s, **places})


def _chosen(key: str) -> str | None:
    """A filter's value from the URL, or else its last value, as changing page clears the URL."""
    kept = st.session_state.setdefault("filters", {})
    kept[key] = st.query_params.get(key) or kept.get(key)
    if kept[key] and key not in st.query_params:
        st.query_params[key] = kept[key]
    return str(kept[key]) if kept[key] else None


def _choose(key: str) -> None:
    chosen = st.session_state["filters"][key] = st.session_state[key]
    if chosen:
        st.query_params[key] = chosen
    else:
        st.query_params.pop(key, None)
