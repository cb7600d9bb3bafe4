"""Keeps a click from landing on a button that the viewer did not aim at."""

from pathlib import Path

import streamlit as st

_KEY = "steady"
_steady = st.components.v2.component(
    "fleetward_steady",
    html='<div class="ignored-click" role="alert">The buttons moved, so that did nothing.</div>',
    js=Path(__file__).with_name("steady.js").read_text("utf-8"),
    isolate_styles=False,
)


def draw() -> None:
    _steady(key=_KEY, on_is_over_cards_change=lambda: None)


def is_mouse_over_cards() -> bool:
    return bool((st.session_state.get(_KEY) or {}).get("is_over_cards"))
