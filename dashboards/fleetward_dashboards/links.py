"""Links between pages. A page's subject is in its URL, so that the URL can be shared."""

from collections.abc import Callable
from urllib.parse import urlencode

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from fleetward_dashboards import address

_SUBJECT_KEYS = {"incident": "id", "instance": "name"}

# Navigates in the browser: `st.switch_page` races the timed reruns, which name the old page.
_GO = """
export default function ({ data }) {
  const address = new URL(data, location.href).href;
  if (address === location.href) return;
  history.pushState({}, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}
"""
_go = st.components.v2.component("fleetward_go", js=_GO)


def register(pages: dict[str, StreamlitPage]) -> list[StreamlitPage]:
    st.session_state["pages"] = pages
    st.session_state.pop("going_to", None)
    return list(pages.values())


def subject_of(path: str) -> str | None:
    return address.chosen(_SUBJECT_KEYS[path])


def _address(path: str, subject: object) -> dict[str, str]:
    return address.filters() | {_SUBJECT_KEYS[path]: str(subject)}


def link(path: str, subject: object, label: str) -> None:
    page = st.session_state["pages"][path]
    st.page_link(page, label=f":primary[{label} ›]", query_params=_address(path, subject))


def to_fleet() -> None:
    page = st.session_state["pages"]["fleet"]
    st.page_link(page, label=":primary[See the fleet ›]", query_params=address.filters())


def go_soon(path: str, subject: object) -> None:
    """Requests navigation from a widget's callback, which cannot change the page itself."""
    st.session_state["going_to"] = f"{path}?{urlencode(_address(path, subject))}"


def go_if_asked() -> None:
    """Performs the requested navigation, again at each refresh until the next page is drawn."""
    if target := st.session_state.get("going_to"):
        _go(key="go", data=target)


def pick_subject(path: str, shown: str, others: list[str], label: Callable[[str], str]) -> None:
    """Draws the subject picker. Also puts `shown` in the URL, so that a refresh keeps it."""
    name = _SUBJECT_KEYS[path]
    address.show(name, shown)
    options = others if shown in others else [shown, *others]
    st.selectbox(path.title(), format_func=label, width=420, **address.widget(name, options))
