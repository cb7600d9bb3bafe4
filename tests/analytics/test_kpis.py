from itertools import count

import pytest

from fleetward.reports import Reports
from fleetward_core.incidents import Decision, Incident, StateInterval
from fleetward_core.settings import Settings
from fleetward_store.journal import Journal
from tests.support import Clock
from tests.support.story import START

_decision_ids = count(1)


def incident(number, onset, detected, closed=None, outcome=None, verdict=None, kind="loop"):
    return Incident(
        id=number,
        instance="a",
        kind=kind,
        detectors=[],
        evidence="",
        confidence=1,
        onset_at=START + onset,
        detected_at=START + detected,
        held_at=START + detected,
        closed_at=closed and START + closed,
        outcome=outcome,
        verdict=verdict,
    )


def decision(number, action, status, answered_at=None):
    return Decision(
        id=next(_decision_ids),
        incident_id=number,
        instance="a",
        action=action,
        status=status,
        ladder="loop",
        trigger="",
        rationale="",
        priority=1,
        confidence=1,
        created_at=START,
        answered_at=answered_at,
    )


def interval(instance, start, end, activity="working", progressing=False):
    return StateInterval(
        instance=instance,
        state="healthy",
        activity=activity,
        progressing=progressing,
        started_at=START + start,
        ended_at=START + end,
        score=0,
        busy_ratio=None,
    )


def kpis(database):
    rows = Reports(database, Settings(), Clock(START)).kpis()
    return {row["kind"] or row["name"]: row for row in rows}


def test_with_no_data_no_kpi_has_a_value(database):
    assert [row["value"] for row in kpis(database).values()] == 7 * [None]


def test_a_request_is_no_incident_but_approving_it_is_a_persons_help(database):
    Journal(database).save(
        [
            incident(1, 0, 10, 30, "resolved"),
            incident(2, 20, 20, 25, "finished", kind="request"),
            incident(3, 100, 110, 130, "resolved"),
            incident(4, 120, 120, 125, "finished", kind="request"),
        ],
        [decision(2, "intervene", "confirmed", START + 22), decision(4, "intervene", "confirmed")],
    )
    found = kpis(database)
    assert (found["mttd"]["value"], found["mttd"]["samples"]) == (10, 2)
    assert found["autonomous_resolution"]["value"] == found["user_intervention"]["value"] == 0.5


def test_each_kpi_of_incidents_follows_its_definition(database):
    Journal(database).save(
        [
            incident(1, 0, 10, 30, "resolved", "right"),  # mended by us alone
            incident(2, 0, 30, 130, "resolved"),  # after an approval
            incident(3, 0, 20, 900, "finished"),  # by itself, and no part of MTTR
            incident(4, 0, 100, kind="stuck"),  # still open
            incident(5, 0, 999, 1000, "dismissed", "wrong"),
        ],
        [
            decision(1, "interrupt", "confirmed"),
            decision(2, "interrupt", "confirmed", answered_at=START),
            decision(4, "escalate", "sent"),
        ],
    )
    found = kpis(database)
    assert {name: row["value"] for name, row in found.items()} == {
        "mttd": 40,
        "loop": 20,
        "stuck": 100,
        "mttr": 60,
        "false_positive_rate": 0.5,
        "autonomous_resolution": 0.25,
        "user_intervention": 0.5,
        "uptime": None,
        "productive_time": None,
    }
    assert found["mttr"]["basis"] == "2 resolved, 1 open"


def test_uptime_is_the_fleets_and_productive_time_is_each_agents(database):
    Journal(database).save(
        states=[
            interval("a", 0, 60, progressing=True),
            interval("a", 60, 100),
            interval("b", 0, 40),
            interval("b", 40, 80, progressing=True),
            interval("b", 80, 300, "at_prompt"),
        ]
    )
    found = kpis(database)
    assert found["uptime"]["value"] == pytest.approx(80 / 100)
    assert found["productive_time"]["value"] == pytest.approx(100 / 400)
