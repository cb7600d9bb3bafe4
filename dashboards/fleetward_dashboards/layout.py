"""Draws what surrounds every page: the filters and the status bar. Also refreshes the page."""

from functools import partial

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from fleetward_core.errors import FleetwardError
from fleetward_core.text import inert
from fleetward_core.views.status import DaemonStatus
from fleetward_dashboards import address, links, status_bar
from fleetward_dashboards.session import Session, show_toast, viewer_zone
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
    address.follow(tab.path)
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
        st.text(inert(str(error)))
        st.button("Try again")
    show_toast()
    links.go_if_asked()


def _filters(daemon: DaemonStatus) -> Session:
    period = address.chosen("period") or ""
    if period not in _PERIODS:
        period = "24h" if daemon.is_live else "All"
    places = {key: address.chosen(key) for key in ("project", "host")}
    options = {"project": daemon.project, "host": daemon.host}
    address.choose(period=period, **places)  # together, for one entry in the browser's history
    with st.container(horizontal=True, vertical_alignment="center", key="filters"):
        address.show("period", period)
        st.segmented_control("Period", required=True, **address.widget("period", _PERIODS))
        for key, place in places.items():
            address.show(key, place)
            names = sorted({*options[key], *filter(None, [place])})
            st.selectbox(
                key.title(),
                index=None,
                placeholder=f"All {key}s",
                width=200,
                **address.widget(key, names),
            )
        st.caption(f"Times in {viewer_zone()}", width="content")
    last_s, words = _PERIODS[period]
    filters = {"last_s": last_s, "zone": getattr(viewer_zone(), "key", None), **places}
    return Session(daemon.is_live, daemon.port, words, filters, daemon.paused)
