"""The bar at the foot of every page: whether to believe the page, and the pause switch."""

import time
from collections import Counter

import streamlit as st

from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting import pauses
from fleetward_core.text import counted, duration, inert, iso_time, local_time
from fleetward_core.vocabulary import FLEET, PARENT
from fleetward_dashboards.session import connect, send, show_news

_REFRESH_S = 2
_WORRIES_SHOWN = 4
_LOST_TOUCH = (
    "This page has lost touch with fleetward, which has stopped or cannot be reached. "
    "What you see is out of date."
)


def draw() -> Row | None:
    """Returns the daemon's pulse, or None if nothing answers."""
    pulse = _pulse()
    if pulse is None:
        st.error("The daemon is not answering, so nothing here is known to be watched.")
        st.markdown("Start it with `fleetward up`. If it is running, see `fleetward doctor`.")
    st.session_state["first_pulse"] = pulse
    with st.bottom:
        _bar(_identity(pulse))
    return pulse


def _pulse() -> Row | None:
    try:
        return connect().view("pulse")
    except FleetwardError:
        return None


def _identity(pulse: Row | None) -> object:
    """When this changes, the whole page is drawn again."""
    return pulse and [pulse.get(key) for key in ("is_live", "changed_at", "project", "host")]


@st.fragment(run_every=_REFRESH_S)
def _bar(drawn_for: object) -> None:
    is_first = "first_pulse" in st.session_state
    pulse = st.session_state.pop("first_pulse") if is_first else _pulse()
    if _identity(pulse) != drawn_for:
        st.rerun()
    beat = st.session_state["beat"] = 1 - st.session_state.get("beat", 0)
    if pulse and pulse["is_live"]:
        worries = [f"▲ {inert(worry)}" for worry in (*pulse["problems"], *pulse["warnings"])]
        if (more := len(worries) - _WORRIES_SHOWN) > 1:
            worries[_WORRIES_SHOWN:] = [f"and {more} more; `fleetward doctor` lists all"]
        with st.container(gap=None):
            for worry in worries:
                st.text(worry)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(_condition(pulse), width="stretch")
        st.html(f'<div class="lost-touch beat-{beat}">{_LOST_TOUCH}</div>', width="content")
        if pulse and pulse["is_live"]:
            _switch(pauses.holds_all(pulse["paused"]))
    show_news()


def _condition(pulse: Row | None) -> str:
    if pulse is None:
        return ":red-badge[✖ No answer] The daemon is not answering."
    if not pulse["is_live"]:
        return (
            ":orange-badge[○ Not watching] The daemon is not running, so this is stored history. "
            "`fleetward up` starts it."
        )
    if pulse["stale_s"]:
        health = f":red-badge[✖ Stale] No agent has been assessed for {duration(pulse['stale_s'])}"
    elif pulse["problems"]:
        health = ":red-badge[✖ Failing] Part of the daemon is failing, so this may be out of date"
    else:
        health = f":green-badge[● Live] as at {local_time(iso_time(time.time()) or '')}"
    others = Counter(mode for mode in pulse["host_modes"].values() if mode != pulse["mode"])
    modes = [f"**{mode}** on {counted(count, 'other host')}" for mode, count in others.items()]
    return " · ".join([health, f"mode **{pulse['mode']}**", *modes, *_pauses(pulse["paused"])])


def _pauses(paused: list[str]) -> list[str]:
    if PARENT in paused:
        return [":orange-badge[Acting is paused by the parent]"]
    if FLEET in paused:
        return [":orange-badge[Acting is paused]"]
    nouns = Counter("host" if pauses.is_a_host(name) else "instance" for name in paused)
    return [f":orange-badge[Acting is paused for {counted(n, noun)}]" for noun, n in nouns.items()]


def _switch(is_paused: bool) -> None:
    label = "Resume acting" if is_paused else "Pause acting"
    st.button(
        label,
        key=label,
        type="primary" if is_paused else "secondary",
        on_click=send,
        args=(lambda client: client.steer(None, paused=not is_paused),),
        width=150,
    )
