"""The bar at the foot of every page: the daemon's health and mode, and the pause switch."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

import streamlit as st

from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting import pauses
from fleetward_core.text import counted, duration, inert, iso_time, local_time
from fleetward_core.views import fetch
from fleetward_core.views.status import DaemonStatus
from fleetward_core.vocabulary import FLEET, PARENT
from fleetward_dashboards import address, steady
from fleetward_dashboards.session import connect, send, show_toast

_REFRESH_S = 2
_ALERTS_SHOWN = 4
_DISCONNECTED = (
    "This page has lost touch with fleetward, which has stopped or cannot be reached. "
    "What you see is out of date."
)


def draw() -> DaemonStatus | None:
    """Returns the daemon's status, or None if nothing answers."""
    daemon = _fetch_status()
    if daemon is None:
        st.error("The daemon is not answering, so nothing here is known to be watched.")
        st.markdown("Start it with `fleetward up`. If it is running, see `fleetward doctor`.")
    st.session_state["first_status"] = daemon
    with st.bottom:
        _bar(_redraw_key(daemon))
    return daemon


def _fetch_status() -> DaemonStatus | None:
    try:
        return fetch(connect(), DaemonStatus)
    except FleetwardError:
        return None


def _redraw_key(daemon: DaemonStatus | None) -> object:
    """When this changes, the whole page is drawn again."""
    if daemon is None:
        return None
    changes = daemon.changed_at, daemon.models_changed_at
    return daemon.is_live, changes, daemon.project, daemon.host, daemon.paused


@st.fragment(run_every=_REFRESH_S)
def _bar(drawn_for: object) -> None:
    is_first = "first_status" in st.session_state
    daemon = st.session_state.pop("first_status") if is_first else _fetch_status()
    if _redraw_key(daemon) != drawn_for:
        address.keep()
        st.rerun()
    # Restarts the CSS animation that reveals the warning once refreshes stop.
    beat = st.session_state["beat"] = 1 - st.session_state.get("beat", 0)
    if daemon and daemon.is_live:
        alerts = [f"▲ {inert(alert)}" for alert in (*daemon.problems, *daemon.warnings)]
        if (more := len(alerts) - _ALERTS_SHOWN) > 1:
            alerts[_ALERTS_SHOWN:] = [f"and {more} more; `fleetward doctor` lists all"]
        with st.container(gap=None):
            for alert in alerts:
                st.text(alert)
    with st.container(horizontal=True, vertical_alignment="bottom", key="status"):
        st.markdown(_condition(daemon), width="stretch")
        if daemon and daemon.is_live:
            _switches(pauses.is_fleet_paused(daemon.paused))
    with st.container(key="notices"):
        st.html(f'<div class="lost-touch beat-{beat}">{_DISCONNECTED}</div>')
        steady.draw()
    show_toast()


def _condition(daemon: DaemonStatus | None) -> str:
    if daemon is None:
        return ":red-badge[✖ No answer] The daemon is not answering."
    if not daemon.is_live:
        return (
            ":orange-badge[○ Not watching] The daemon is not running, so this is stored history. "
            "`fleetward up` starts it."
        )
    if daemon.stale_s:
        health = f":red-badge[✖ Stale] No agent has been assessed for {duration(daemon.stale_s)}"
    elif daemon.problems:
        health = ":red-badge[✖ Failing] Part of the daemon is failing, so this may be out of date"
    else:
        health = f":green-badge[● Live] as at {local_time(iso_time(time.time()) or '')}"
    others = Counter(mode for mode in daemon.host_modes.values() if mode != daemon.mode)
    modes = [f"**{mode}** on {counted(count, 'other host')}" for mode, count in others.items()]
    return " · ".join([health, f"mode **{daemon.mode}**", *modes, *_pauses(daemon.paused)])


def _pauses(paused: Sequence[str]) -> list[str]:
    if PARENT in paused:
        return [":orange-badge[Acting is paused by the parent]"]
    if FLEET in paused:
        return [":orange-badge[Acting is paused]"]
    nouns = Counter("host" if pauses.is_a_host(name) else "instance" for name in paused)
    return [f":orange-badge[Acting is paused for {counted(n, noun)}]" for noun, n in nouns.items()]


def _switches(is_paused: bool) -> None:
    """Two buttons, as a second click on one switch would undo the first."""
    with st.container(horizontal=True, wrap=False, width="content", gap="xsmall"):
        for label, pauses_it in (("Pause acting", True), ("Resume acting", False)):
            st.button(
                label,
                key=label,
                type="primary" if is_paused and not pauses_it else "secondary",
                disabled=is_paused == pauses_it,
                on_click=send,
                args=(partial(DaemonClient.steer, instance=None, paused=pauses_it),),
                size="small",
            )
