from dataclasses import replace
from itertools import count

import pytest

from fleetward.api.queries import Queries
from fleetward_core.formatting.cells import of_kpi
from fleetward_core.incidents import Decision, Incident, StateInterval
from fleetward_core.settings import Settings
from fleetward_core.views.kpis import Kpi
from fleetward_store.journal import Journal
from tests.support import Clock
from tests.support.scenario import START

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
    rows = Queries(database, Settings(), Clock(START)).kpis()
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
    assert found["mttr"]["basis"] == "2 resolved, 1 open; 2 of 4 not recovered"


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


ENDINGS = {
    "resolved": lambda n: incident(n, 0, 10, 30, "resolved"),
    "abandoned": lambda n: incident(n, 0, 10, 20, "abandoned"),
    "finished": lambda n: incident(n, 0, 10, 20, "finished"),
    "just_opened": lambda n: incident(n, 0, 10),
    "open_for_hours": lambda n: replace(incident(n, 0, 10), held_at=START + 20_000),
}


@pytest.mark.parametrize(
    ("resolved", "other", "met"),
    [
        (1, "abandoned", "no"),
        (1, "finished", "no"),
        (0, "abandoned", "no"),
        (1, "just_opened", ""),
        (20, "just_opened", "yes"),
        (20, "abandoned", "yes"),
        (20, "open_for_hours", "no"),
    ],
)
def test_incidents_that_did_not_recover_count_for_mttrs_target(database, resolved, other, met):
    endings = ["resolved"] * resolved + [other]
    Journal(database).save([ENDINGS[ending](n) for n, ending in enumerate(endings)])
    mttr = kpis(database)["mttr"]
    assert (mttr["value"], mttr["unrecovered"]) == (20 if resolved else None, 1)
    assert of_kpi(Kpi(**mttr))["Met"] == met
    assert f"1 of {resolved + 1} not recovered" in of_kpi(Kpi(**mttr))["Based on"]


def test_incidents_that_still_wait_for_a_person_count_for_the_targets(database):
    Journal(database).save(
        [incident(1, 0, 10, 30, "resolved"), incident(2, 0, 10)],
        [decision(1, "interrupt", "confirmed"), decision(2, "escalate", "sent")],
    )
    for name in ("autonomous_resolution", "user_intervention"):
        shown = of_kpi(Kpi(**kpis(database)[name]))
        assert (shown["Met"], shown["Based on"]) == ("no", "1 closed, 1 open with a person")


def test_an_agent_that_is_stuck_at_its_prompt_lowers_uptime(database):
    stuck = replace(interval("a", 60, 240, "at_prompt"), state="stuck")
    Journal(database).save(states=[interval("a", 0, 60, progressing=True), stuck])
    assert kpis(database)["uptime"]["value"] == pytest.approx(0.25)
