"""Widgets that several pages share: headings, answer buttons and screens."""

from datetime import datetime

import streamlit as st

from fleetward_core.client import LOOPBACK, DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting.costs import history_summary
from fleetward_core.formatting.phrases import subject_of
from fleetward_core.text import counted, inert
from fleetward_core.views import parse
from fleetward_core.views.costs import HistoryView
from fleetward_core.views.status import IncidentRow
from fleetward_core.vocabulary import DecisionStatus
from fleetward_dashboards import address
from fleetward_dashboards.session import Session, send

_SCREEN_PX = 420
_CONFIRMATIONS = {
    "approve": "Approved. It is carried out at the next tick, if the trouble is still there.",
    "reject": "Rejected. Nothing more will be done about it.",
    "acknowledge": "It is yours: no more actions or reminders.",
    "right": "Marked as real.",
    "wrong": "Marked as a false alarm.",
}
_INPUTS = {
    "known_share": "Results that it had seen before",
    "reworded_share": "Instructions repeated in new words",
    "not_found_share": "Calls that found nothing",
    "repeated_share": "Repeats of a call and its result",
    "repeated_call_share": "Repeats of a call",
    "repeated_result_share": "Repeats of a result",
    "failure_share": "Failed calls",
    "stale_calls": "Calls with nothing new (log₂)",
    "slowdown": "Slow-down (log₂)",
    "lasting_slowdown": "Lasting slow-down (log₂)",
    "silence": "Silence (log₂)",
}


def heading(title: str, note: str | None = None) -> None:
    st.subheader(title, anchor=False)
    if note:
        st.caption(note)


def input_label(name: str) -> str:
    return _INPUTS.get(name, name)


def seconds_of(iso: str) -> float:
    return datetime.fromisoformat(iso).timestamp()


def money(usd: float | None) -> str:
    return "no data" if usd is None else f"${usd:,.2f}"


def figures(*shown: tuple[str, str, list[str]]) -> None:
    """Draws a row of boxes, each with a label, a value and notes."""
    with st.grid(len(shown), min_column_width=160):
        for label, value, notes in shown:
            with st.container(border=True, gap=None, height="stretch"):
                st.metric(label, value)
                st.caption(" · ".join(notes).replace("_", " "))


def answer_button(label: str, incident: IncidentRow, word: str, disabled: bool = False) -> None:
    # A button answers the proposal that it was drawn for, and none that has replaced it.
    proposal = _last_decision(incident) if word in ("approve", "reject") else None

    def answer(client: DaemonClient) -> None:
        if proposal:
            current = parse(IncidentRow, client.incident(incident.id))
            if _last_decision(current) != proposal:
                raise FleetwardError("the proposal has changed")
        client.answer(incident.id, word)

    st.button(
        label,
        key=f"{word} {incident.id} {proposal}",
        type="primary" if word == "approve" else "secondary",
        disabled=disabled,
        on_click=send,
        args=(answer, _CONFIRMATIONS[word], subject_of(incident)),
    )


def _last_decision(incident: IncidentRow) -> int | None:
    return incident.decisions[-1].id if incident.decisions else None


def answer_buttons(incident: IncidentRow, disabled: bool = False) -> None:
    """Draws an open incident's buttons. One that has been used stays, so that none moves."""
    decisions = incident.decisions
    is_proposed = bool(decisions) and decisions[-1].status == DecisionStatus.PROPOSED
    with st.container(horizontal=True, wrap=False, width="content", gap="xsmall"):
        if is_proposed or any(decision.answered_at for decision in decisions):
            answer_button("Approve", incident, "approve", disabled or not is_proposed)
            answer_button("Reject", incident, "reject", disabled or not is_proposed)
        is_taken = bool(incident.acknowledged_at)
        answer_button("Acknowledge", incident, "acknowledge", disabled or is_taken)


def screen(text: str) -> None:
    """Draws a screen with runs of blank lines collapsed, scrolled to its newest lines."""
    lines = [inert(line) for line in text.splitlines()]
    kept = [line for line, before in zip(lines, ["", *lines], strict=False) if line or before]
    with st.container(
        height=_SCREEN_PX if len(kept) > 18 else "content", border=False, autoscroll=True
    ):
        st.code("\n".join(kept), language=None)


def offer_everything() -> None:
    """For a page that the filters may have left empty."""
    if address.filters() != {"period": "All"}:
        address.button("Show all on record", period="All", project=None, host=None)


def nothing_to_show(session: Session, known: int) -> None:
    if known:
        st.info(f"No instance matches these filters. {counted(known, 'instance')} on record.")
        offer_everything()
        return
    first = "" if session.is_live else " Start `fleetward up` first, except to load past runs."
    heading("No agents yet", f"Connect one, and it shows here within seconds.{first}")
    if found := session.view(HistoryView).clients:
        note = "Load them, to see which went wrong and what that cost. Nothing leaves this machine."
        with st.card(f"This machine has {history_summary(found)}", caption=note):
            st.code("fleetward import", language=None)
    endpoint = f"http://{LOOPBACK}:{session.port}"
    ways = (
        (
            "Claude Code",
            "One that is in tmux already is found by itself.",
            "fleetward run -- claude",
        ),
        ("Codex", "One that is in tmux already is found by itself.", "fleetward run -- codex"),
        (
            "Gemini CLI",
            "One that is in tmux already is found by itself.",
            "fleetward run -- gemini",
        ),
        (
            "Any OpenTelemetry agent",
            "pydantic-ai, openai-agents, LangGraph and others.",
            f"export OTEL_EXPORTER_OTLP_ENDPOINT={endpoint}",
        ),
        (
            "Past runs",
            "Transcripts, OTLP files, trajectories.",
            "fleetward import --detect PATH",
        ),
        ("Just looking", "Simulated agents go wrong and get mended.", "fleetward demo"),
    )
    with st.grid(3, min_column_width=360):
        for title, note, command in ways:
            with st.card(title, caption=note):
                st.code(command, language=None, wrap_lines=True)
