"""Shows what an agent asks, with a button for each choice or a box for a reply.

What is shown stays until the viewer asks for what came next, so that they answer what they read.
"""

import streamlit as st

from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting.phrases import subject_of
from fleetward_core.text import inert
from fleetward_core.views.instance import OpenQuestion, ScreenView
from fleetward_core.views.status import IncidentRow
from fleetward_core.vocabulary import DIALOG, LONGEST_MESSAGE, QUESTION
from fleetward_dashboards.session import Session, literal, send
from fleetward_dashboards.tables import evidence_of

_SHOWN = "shown questions"
_TALL_LINES, _TALL_PX = 14, 320


def for_incident(incident: IncidentRow, session: Session, disabled: bool = False) -> bool:
    """Draws nothing, and returns False, unless the incident can be answered from here."""
    is_dialog = DIALOG in incident.detectors
    if not session.is_live or not (is_dialog or QUESTION in incident.detectors):
        return False
    place, who = f"incident-{incident.id}", subject_of(incident)
    current = None if disabled else screen_of(session, incident.instance).question
    if current and bool(current.choices) != is_dialog:
        current = None
    shown = _shown(place, current)
    if is_dialog:
        if shown:
            _dialog(place, shown, current, who)
        return shown is not None
    st.text(inert(evidence_of(incident)))
    # With no screen to compare, the incident itself stands for the question.
    _reply(place, shown.id if shown else incident.id, who, disabled or not _is_same(shown, current))
    _offer_next(place, shown, current)
    return True


def for_instance(name: str, current: OpenQuestion | None) -> None:
    place = f"instance-{name}"
    if not (current and current.choices):
        st.session_state.get(_SHOWN, {}).pop(place, None)
    elif shown := _shown(place, current):
        with st.container(border=True):
            _dialog(place, shown, current, name)


def message_box(name: str) -> None:
    text_key, interrupt_key = f"message {name}", f"interrupt {name}"

    def deliver(client: DaemonClient) -> None:
        client.send(name, st.session_state[text_key], st.session_state[interrupt_key])
        st.session_state[text_key] = ""  # a message that was refused stays in the box

    with (
        st.form(f"send {name}", border=False),
        st.container(horizontal=True, vertical_alignment="center"),
    ):
        _text_box("Message", text_key)
        st.checkbox("Interrupt", key=interrupt_key, help="Cancel a running turn first")
        st.form_submit_button("Send", on_click=send, args=(deliver, "It took the message.", name))


def screen_of(session: Session, instance: str) -> ScreenView:
    try:
        return session.view(ScreenView, instance)
    except FleetwardError:  # the status bar tells of that
        return ScreenView()


def _shown(place: str, current: OpenQuestion | None) -> OpenQuestion | None:
    shown: dict[str, OpenQuestion] = st.session_state.setdefault(_SHOWN, {})
    return shown.setdefault(place, current) if current else shown.get(place)


def _is_same(shown: OpenQuestion | None, current: OpenQuestion | None) -> bool:
    return (shown and shown.id) == (current and current.id)


def _dialog(place: str, shown: OpenQuestion, current: OpenQuestion | None, who: str) -> None:
    lines = [inert(line) for line in shown.text.splitlines()]
    is_tall = len(lines) > _TALL_LINES
    st.code(
        "\n".join(lines), language=None, wrap_lines=True, height=_TALL_PX if is_tall else "content"
    )
    with st.container(horizontal=True, gap="xsmall", key=f"choices-{place}"):
        for number, label in enumerate(shown.choices, 1):
            st.button(
                literal(label),
                key=f"choice {place} {shown.id} {number}",
                disabled=not _is_same(shown, current),
                on_click=send,
                args=(
                    lambda client, choice=str(number): client.choose(shown.id, choice),
                    f"Answered {literal(label)}.",
                    who,
                ),
            )
    _offer_next(place, shown, current)


def _reply(place: str, asked: int | str, who: str, disabled: bool) -> None:
    key = f"reply {place}"

    def deliver(client: DaemonClient) -> None:
        client.choose(asked, st.session_state[key])

    with st.form(f"form {place} {asked}", border=False), st.container(horizontal=True, wrap=False):
        _text_box("Your answer", key, disabled)
        st.form_submit_button(
            "Reply", disabled=disabled, on_click=send, args=(deliver, "It took your answer.", who)
        )


def _text_box(label: str, key: str, disabled: bool = False) -> None:
    st.text_input(
        label,
        key=key,
        placeholder=label,
        max_chars=LONGEST_MESSAGE,
        label_visibility="collapsed",
        disabled=disabled,
    )


def _offer_next(place: str, shown: OpenQuestion | None, current: OpenQuestion | None) -> None:
    """Its row is always there, so that nothing moves when the screen changes."""
    with st.container(key=f"next-{place}", horizontal=True, vertical_alignment="center"):
        if _is_same(shown, current):
            st.caption("Your answer is sent only while the agent still asks this.")
        elif current:
            st.button(
                "The screen has changed. Show it ›",
                key=f"next {place}",
                type="tertiary",
                on_click=lambda: st.session_state[_SHOWN].pop(place, None),
            )
        else:
            st.caption("The agent no longer asks this.")
