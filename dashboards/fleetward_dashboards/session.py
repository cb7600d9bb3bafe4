"""A page's connection to the daemon or, while none runs, to the server of stored history."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, timedelta, timezone, tzinfo
from typing import TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import streamlit as st

from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError, UnknownResultError
from fleetward_core.home import Home
from fleetward_core.text import inert
from fleetward_core.views import View, fetch

_TIMEOUT_S = 15

_View = TypeVar("_View", bound=View)


def connect() -> DaemonClient:
    home, history_port = Home.locate(), sys.argv[1:]
    client = DaemonClient.find(home)
    if client is None and not history_port:
        raise FleetwardError("the daemon is not running; start `fleetward up`")
    return replace(client or DaemonClient(int(history_port[0]), home.token()), timeout_s=_TIMEOUT_S)


def viewer_zone() -> tzinfo:
    """The browser's time zone, in which it also draws the charts."""
    try:
        return ZoneInfo(st.context.timezone or "")
    except (ZoneInfoNotFoundError, ValueError, OSError):
        behind = st.context.timezone_offset
        return timezone(timedelta(minutes=-behind)) if behind else UTC


@dataclass(frozen=True)
class Session:
    """The filters that a page is drawn with, and the means to fetch views with them."""

    is_live: bool
    port: int
    period: str  # in words
    filters: dict[str, str | int | None]
    paused: Sequence[str]

    def view(self, view: type[_View], subject: str | None = None, **choices: object) -> _View:
        return fetch(connect(), view, subject=subject, **self.filters, **choices)


def send(
    command: Callable[[DaemonClient], object], done: str | None = None, about: str | None = None
) -> None:
    """Sends a command from a widget's callback. That cannot draw, so `show_toast` reports it.

    `done` is Markdown. `about` names the agent, and may be any text.
    """
    try:
        command(connect())
    except UnknownResultError as error:
        done = f"The result is unknown, so look before you try again: {literal(str(error))}"
    except FleetwardError as error:  # it may name an agent, or quote its handler
        done = f"Not done: {literal(str(error))}"
    st.session_state["toast"] = f"{literal(about)}: {done}" if about and done else done


def literal(text: str) -> str:
    """Markdown for any text. Only a code span keeps an address from becoming a link."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {inert(text)} {fence}"


def show_toast() -> None:
    if toast := st.session_state.pop("toast", None):
        st.toast(toast, duration="long")
