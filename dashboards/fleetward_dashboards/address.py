"""The viewer's choices, such as the filters and a page's subject, and the URL that shows them.

The session holds them. The URL is read only when the viewer navigates, because a timed refresh
can carry the URL from before a choice.
"""

from collections.abc import Collection
from typing import Any

import streamlit as st

FILTERS = ("period", "project", "host")


def follow(path: str) -> None:
    """Takes the choices from the URL. Call it when the whole page is drawn."""
    state, given = st.session_state, st.query_params.to_dict()
    if state.pop("keeps choices", False) and state.get("path") == path:
        return
    # Our URLs always name the period. The navigation bar's name nothing, and keep the filters.
    kept = {} if "period" in given else filters()
    state.update(path=path, choices=kept | given)


def keep() -> None:
    """Says that the whole page is about to be drawn for another reason than navigation."""
    st.session_state["keeps choices"] = True


def chosen(name: str) -> str | None:
    return st.session_state.get("choices", {}).get(name) or None


def filters() -> dict[str, str]:
    return {name: value for name in FILTERS if (value := chosen(name))}


def choose(**values: str | None) -> None:
    st.session_state["choices"].update(values)
    for name, value in values.items():
        if not value and name in st.query_params:
            del st.query_params[name]
    if changed := {n: v for n, v in values.items() if v and st.query_params.get(n) != v}:
        st.query_params.update(changed)


def button(label: str, **values: str | None) -> None:
    """A button that makes these choices."""
    if st.button(label, key=label, type="primary"):
        choose(**values)
        keep()
        st.rerun()


def show(name: str, value: str | None) -> None:
    """Puts a value in the URL, and in the widget that has `widget(name, ...)` as arguments."""
    choose(**{name: value})
    # Setting a widget that has the value already would undo a choice that is on its way here.
    if st.session_state.get(_key(name)) != value:
        st.session_state[_key(name)] = value


def widget(name: str, options: Collection[str]) -> dict[str, Any]:
    """The arguments that make a widget set the choice `name`."""

    def on_change() -> None:
        value = st.session_state[_key(name)]
        if value is None or value in options:  # not so if its label has changed meanwhile
            choose(**{name: value})
        if name in FILTERS:
            keep()

    return {
        "options": list(options),
        "key": _key(name),
        "on_change": on_change,
        "label_visibility": "collapsed",
    }


def _key(name: str) -> str:
    return f"pick {name}"
