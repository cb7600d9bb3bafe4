"""The Fleet page's cards, one for each incident that waits for a person.

A card keeps its place and size. One that no longer waits stays for a while with its buttons
disabled, so that a second click cannot reach the next agent's.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import streamlit as st

from fleetward_core.formatting.phrases import other_target, subject_of
from fleetward_core.text import inert, local_time
from fleetward_core.views.status import IncidentRow
from fleetward_core.vocabulary import DecisionStatus
from fleetward_dashboards import answering, links, panels, steady, tables
from fleetward_dashboards.session import Session

_CARDS_SHOWN = 6
_KEPT_S = 10
_FORGOTTEN_S = 60  # cards that were drawn this long ago are no longer on the viewer's screen


@dataclass
class _Card:
    incident: IncidentRow  # as it was when it last waited
    settled_at: float | None = None


def arrange(waiting: Sequence[IncidentRow]) -> list[_Card]:
    """The cards to draw. A new one goes last."""
    now, by_id = time.monotonic(), {row.id: row for row in waiting}
    drawn_at, drawn = st.session_state.get("drawn cards", (now, []))
    cards: list[_Card] = drawn if now - drawn_at < _FORGOTTEN_S else []
    for card in cards:
        if incident := by_id.get(card.incident.id):
            card.incident, card.settled_at = incident, None
        else:
            card.settled_at = card.settled_at or now
    last_settled_at = max((card.settled_at or 0 for card in cards), default=0)
    if now - last_settled_at > _KEPT_S and not steady.is_mouse_over_cards():
        cards = [card for card in cards if card.settled_at is None]
    shown = {card.incident.id for card in cards}
    cards += [_Card(row) for row in waiting[:_CARDS_SHOWN] if row.id not in shown]
    st.session_state["drawn cards"] = now, cards
    return cards


def draw(cards: Sequence[_Card], waiting: Sequence[IncidentRow], session: Session) -> None:
    panels.heading(f"Needs you ({len(waiting)})")
    with st.container(key="cards"):
        for card in cards:
            with st.container(border=True, key=f"card-{card.incident.id}"):
                _card(card.incident, session, is_settled=card.settled_at is not None)
    shown = {card.incident.id for card in cards}
    if rest := [row for row in waiting if row.id not in shown]:
        rows = [
            {"Instance": subject_of(row), "Kind": row.kind, "Evidence": tables.evidence_of(row)}
            for row in rest
        ]
        with st.expander(f"{len(rest):,} more, no more urgent than these", key="more"):
            tables.table("waiting", rows, opens=("incident", [row.id for row in rest]))


def _card(incident: IncidentRow, session: Session, is_settled: bool) -> None:
    """A settled card must take the same room as it did while it waited."""
    last = incident.decisions[-1]
    lines = [tables.evidence_of(incident)]
    if last.status == DecisionStatus.PROPOSED:
        to = f" {target}" if (target := other_target(last, incident)) else ""
        words = f", and send “{last.message}”" if last.message else ""
        lines += filter(None, [f"Proposed: {last.action}{to}{words}", last.advice])
    else:
        lines[-1] += f" ({last.rationale})"
    since = "✓ no longer waits" if is_settled else f"since {local_time(incident.onset_at)}"
    with st.container(horizontal=True, vertical_alignment="center", key=f"title-{incident.id}"):
        st.badge(incident.kind.replace("_", " "), color="gray" if is_settled else "orange")
        st.text(inert(subject_of(incident)), width="stretch")
        st.caption(f"#{incident.id} · {since}", width=180)
        links.link("incident", incident.id, "Details")
        if session.is_live:
            panels.answer_buttons(incident, disabled=is_settled)
    if not answering.for_incident(incident, session, disabled=is_settled):
        st.text("\n".join(map(inert, lines)))
