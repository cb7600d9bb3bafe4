"""The Incident page: what was detected and done in one incident, and buttons to review it."""

import streamlit as st

from fleetward_core.formatting.incident_story import story_entries
from fleetward_core.formatting.phrases import subject_of
from fleetward_core.text import inert, local_time
from fleetward_core.views.incident import IncidentDetail, IncidentLink, IncidentView
from fleetward_core.views.scores import ScoreBreakdown
from fleetward_core.vocabulary import Verdict
from fleetward_dashboards import charts, links, panels
from fleetward_dashboards.session import Session


def draw(session: Session) -> None:
    view = session.view(IncidentView, links.subject_of("incident"))
    incident = view.incident
    if incident is None:
        st.info(f"No incidents {session.period}. When an agent goes wrong, its story is told here.")
        return
    listed: tuple[IncidentLink | IncidentDetail, ...] = (*view.others, incident)
    labels = {str(row.id): inert(f"#{row.id}  {subject_of(row)}: {row.kind}") for row in listed}
    with st.container(horizontal=True, vertical_alignment="center"):
        links.pick_subject("incident", str(incident.id), list(labels), labels.__getitem__)
        if view.is_of_an_instance:
            links.link("instance", incident.instance, "Its instance")
    with st.container(border=True):
        _verdict(incident, session)
        st.text(inert(incident.evidence))
    if view.is_elsewhere:
        _story(incident)
        st.caption("The screen and the score are on the dashboard of the incident's own host.")
        return
    left, right = st.columns(2, gap="medium")
    with left:
        _story(incident)
        panels.heading("The screen when it was detected")
        if view.screen:
            panels.screen(view.screen)
        else:
            st.caption("None was saved: the instance was in no pane that was being watched.")
    with right:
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
        when, what = st.columns([1, 5], gap="small")
        when.caption(local_time(entry.at) if entry.at else "")
        with what.container(gap="xsmall"):
            st.text(inert(entry.text))
            with st.container(key=f"details-{number}", gap=None):
                for label, text in entry.details.items():
                    st.text(inert(f"{label}: {text}"))
            if entry.screen:
                with st.expander("The screen just before"):
                    panels.screen(entry.screen)


def _scores(incident: IncidentDetail, scores: ScoreBreakdown) -> None:
    if scores.score is None:
        panels.heading("Score", "There is none, as this is not about the work of one instance.")
        return
    panels.heading(
        f"Score {scores.score:.2f} at detection",
        "Worked out from the stored events, with the model now in use. Rules can find an incident "
        "whatever the score.",
    )
    moments = {
        "onset": incident.onset_at,
        "detected": incident.detected_at,
        "closed": incident.closed_at,
    }
    times = {label: panels.seconds_of(at) for label, at in moments.items() if at}
    last = scores.history[-1].at
    charts.score_history(scores.history, {k: at for k, at in times.items() if at <= last + 1})
    panels.features(scores)
