"""What was seen in one incident, what was done, and was it real?"""

import streamlit as st

from fleetward_core.client import Row
from fleetward_core.formatting.stories import story
from fleetward_core.text import inert, local_time
from fleetward_core.vocabulary import Verdict
from fleetward_dashboards import charts, links, panels
from fleetward_dashboards.session import Session


def draw(visit: Session) -> None:
    view = visit.view("incident", links.subject_of("incident"))
    incident = view["incident"]
    if incident is None:
        st.info(f"No incidents {visit.period}. When an agent goes wrong, its story is told here.")
        return
    labels = {
        str(row["id"]): inert(f"#{row['id']}  {row['instance']}: {row['kind']}")
        for row in (*view["others"], incident)
    }
    with st.container(horizontal=True, vertical_alignment="center"):
        links.pick_subject("incident", str(incident["id"]), list(labels), labels.__getitem__)
        if view["is_of_an_instance"]:
            links.link("instance", incident["instance"], "Its instance")
    with st.container(border=True):
        _verdict(incident, visit)
        st.text(inert(incident["evidence"]))
    if view["is_elsewhere"]:
        _course(incident)
        st.caption("The screen and the score are on the dashboard of the incident's own host.")
        return
    left, right = st.columns(2, gap="medium")
    with left:
        _course(incident)
        panels.heading("The screen when it was detected")
        if view["screen"]:
            panels.screen(view["screen"])
        else:
            st.caption("None was saved: the instance was in no pane that was being watched.")
    with right:
        _scores(incident, view["scores"])


def _verdict(incident: Row, visit: Session) -> None:
    outcome, verdict = incident["outcome"], incident["verdict"]
    has_recovered = incident["resolved_at"] and verdict != Verdict.WRONG
    colour = "green" if has_recovered else "gray" if outcome else "red"
    facts = [
        f":orange-badge[{incident['kind'].replace('_', ' ')}]",
        f":{colour}-badge[{outcome or 'open'}]",
        *[":blue-badge[imported]"] * incident["imported"],
        f"detected {local_time(incident['detected_at'])}, confidence {incident['confidence']:.2f}",
    ]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(" ".join(facts), width="stretch")
        if visit.is_live and not outcome:
            panels.answer_buttons(incident)
        for label, word in (("Real", Verdict.RIGHT), ("False alarm", Verdict.WRONG)):
            is_given = verdict == word
            panels.answer_button(
                f"✓ {label}" if is_given else label, incident["id"], word, is_given
            )


def _course(incident: Row) -> None:
    panels.heading("What happened")
    for number, step in enumerate(story(incident)):
        when, what = st.columns([1, 5], gap="small")
        when.caption(local_time(step.at) if step.at else "")
        with what.container(gap="xsmall"):
            st.text(inert(step.text))
            with st.container(key=f"details-{number}", gap=None):
                for label, text in step.details.items():
                    st.text(inert(f"{label}: {text}"))
            if step.screen:
                with st.expander("The screen just before"):
                    panels.screen(step.screen)


def _scores(incident: Row, scores: Row) -> None:
    if scores["score"] is None:
        panels.heading("Score", "There is none, as this is not about the work of one instance.")
        return
    panels.heading(
        f"Score {scores['score']:.2f} at detection",
        "Worked out from the stored events, with the model now in use. Rules can find an incident "
        "whatever the score.",
    )
    moments = {"onset": "onset_at", "detected": "detected_at", "closed": "closed_at"}
    times = {
        label: panels.seconds_of(incident[key]) for label, key in moments.items() if incident[key]
    }
    last = scores["history"][-1]["at"]
    charts.score_history(scores["history"], {k: at for k, at in times.items() if at <= last + 1})
    panels.features(scores)
