"""The Incident page: what was detected and done in one incident, and buttons to review it."""

from collections.abc import Sequence

import streamlit as st

from fleetward_core.formatting.incident_story import story_entries
from fleetward_core.formatting.phrases import subject_of
from fleetward_core.text import inert, local_time, with_local_times
from fleetward_core.views.incident import IncidentDetail, IncidentLink, IncidentView
from fleetward_core.views.scores import ScoreBreakdown
from fleetward_core.vocabulary import Verdict
from fleetward_dashboards import answering, conversation, links, panels, score, tables
from fleetward_dashboards.session import Session, literal


def draw(session: Session) -> None:
    given = links.subject_of("incident")
    view = session.view(IncidentView, given)
    incident = view.incident
    if incident is None and given:
        _unknown(given, view.others)
        return
    if incident is None:
        st.info(f"No incidents {session.period}. When an agent goes wrong, its story is told here.")
        panels.offer_everything()
        return
    listed: tuple[IncidentLink | IncidentDetail, ...] = (*view.others, incident)
    labels = {str(row.id): inert(f"#{row.id}  {subject_of(row)}: {row.kind}") for row in listed}
    with st.container(horizontal=True, vertical_alignment="center"):
        links.pick_subject("incident", str(incident.id), list(labels), labels.__getitem__)
        if view.is_of_an_instance:
            links.link("instance", incident.instance, "Its instance")
    with st.container(border=True):
        _verdict(incident, session)
        if not answering.for_incident(incident, session, disabled=bool(incident.outcome)):
            st.text(inert(tables.evidence_of(incident)))
    if view.is_elsewhere:
        _story(incident)
        st.caption(
            "The conversation, screen and score are on the dashboard of the incident's own host."
        )
        return
    if not view.is_of_an_instance:
        _story(incident)
        return
    left, right = st.columns([3, 2], gap="medium")
    with left:
        conversation.draw(session, incident.instance, incident.id)
        if view.screen:
            panels.heading("The screen when it was detected")
            panels.screen(view.screen)
    with right:
        _story(incident)
        _scores(incident, view.scores)


def _verdict(incident: IncidentDetail, session: Session) -> None:
    outcome, verdict = incident.outcome, incident.verdict
    has_recovered = incident.resolved_at and verdict != Verdict.WRONG
    colour = "green" if has_recovered else "gray" if outcome else "red"
    facts = [
        f":orange-badge[{incident.kind.replace('_', ' ')}]",
        f":{colour}-badge[{outcome or 'open'}]",
        *[":blue-badge[imported]"] * incident.imported,
        f"detected {local_time(incident.detected_at)}, confidence {incident.confidence:.2f}",
    ]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(" ".join(facts), width="stretch")
        if session.is_live and not outcome:
            panels.answer_buttons(incident)
        for label, word in (("Real", Verdict.RIGHT), ("False alarm", Verdict.WRONG)):
            is_given = verdict == word
            panels.answer_button(f"✓ {label}" if is_given else label, incident, word, is_given)


def _story(incident: IncidentDetail) -> None:
    panels.heading("What happened")
    for number, entry in enumerate(story_entries(incident)):
        when, what = st.columns([1, 3], gap="small")
        when.caption(local_time(entry.at) if entry.at else "")
        with what.container(gap="xsmall"):
            st.text(inert(with_local_times(entry.text, incident.detected_at)))
            with st.container(key=f"details-{number}", gap=None):
                for label, text in entry.details.items():
                    st.text(inert(f"{label}: {with_local_times(text, incident.detected_at)}"))
            if entry.screen:
                with st.expander("The screen just before"):
                    panels.screen(entry.screen)


def _scores(incident: IncidentDetail, scores: ScoreBreakdown) -> None:
    moments = {
        "onset": incident.onset_at,
        "detected": incident.detected_at,
        "closed": incident.closed_at,
    }
    score.draw(
        scores, "at detection", {k: panels.seconds_of(at) for k, at in moments.items() if at}
    )


def _unknown(given: str, others: Sequence[IncidentLink]) -> None:
    st.warning(f"There is no incident {literal(given[:40])} in this home folder.")
    st.caption("The link may be from another daemon. `fleetward incidents` lists this one's.")
    if others:
        links.link("incident", others[0].id, f"Go to incident #{others[0].id:d}")
    links.to_fleet()
