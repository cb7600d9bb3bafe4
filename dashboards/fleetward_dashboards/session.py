"""The way to the daemon or, while none runs, to the server of stored history."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import streamlit as st

from fleetward_core.client import DaemonClient, Row
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home

_PATIENCE_S = 15


def connect() -> DaemonClient:
    home, history_port = Home.locate(), sys.argv[1:]
    client = DaemonClient.find(home)
    if client is None and not history_port:
        raise FleetwardError("the daemon is not running; start `fleetward up`")
    return replace(
        client or DaemonClient(int(history_port[0]), home.token()), timeout_s=_PATIENCE_S
    )


@dataclass(frozen=True)
class Session:
    """What a page is drawn for."""

    is_live: bool
    port: int
    period: str  # in words
    filters: Row

    def view(self, name: str, subject: str | None = None) -> Row:
        return connect().view(name, subject=subject, **self.filters)


def send(order: Callable[[DaemonClient], object], done: str | None = None) -> None:
    """For a widget's callback, which must draw nothing itself."""
    try:
        order(connect())
    except FleetwardError as error:  # these hold no text of an agent's
        done = f"Not done: {error}"
    st.session_state["news"] = done


def show_news() -> None:
    if news := st.session_state.pop("news", None):
        st.toast(news)
