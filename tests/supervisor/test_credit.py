"""Which remedy gets the credit for a recovery, in the record, the KPIs and the story."""

from dataclasses import replace

import pytest

from fleetward.api.queries import Queries
from fleetward_core.events import EventKind
from fleetward_core.formatting.incident_story import story_entries
from fleetward_core.settings import Settings
from fleetward_core.views import parse
from fleetward_core.views.incident import IncidentDetail
from fleetward_core.vocabulary import DecisionStatus, Mode, Verdict
from fleetward_supervisor.actuators.base import Delivery
from fleetward_supervisor.policy.remedy_stats import RemedyStats
from tests.support.scenario import in_pane
from tests.support.supervisor_harness import SupervisorHarness


def nudged(database, takes_s=0, status=DecisionStatus.CONFIRMED, **settings):
    """A loop whose remedy is decided at the story's present, and delivered `takes_s` later."""
    run = SupervisorHarness(database, in_pane().work().wait(4), tick_s=10, **settings)

    def carry_out(decision):
        run.clock.now += takes_s
        return Delivery(status, "as the test has it")

    run.carry_out = carry_out
    run.play_until(run.steps, lambda: run.scenario.repeat(2, after=5))
    return run


def reports(run):
    return Queries(run._database, Settings(), run.clock)


def credit(run):
    """What the decision, the autonomous resolution and the story say."""
    kpis = {row["name"]: row["value"] for row in reports(run).kpis()}
    incident = parse(IncidentDetail, reports(run).incident(1))
    is_told = any("it worked" in step.text for step in story_entries(incident))
    return run.decisions()[0].worked, kpis["autonomous_resolution"], is_told


@pytest.mark.parametrize(
    ("work_after_s", "worked"), [([8], True), ([2], False), ([2, 6], False)], ids=str
)
def test_a_remedy_is_credited_only_if_it_arrived_before_the_work(database, work_after_s, worked):
    run = nudged(database, takes_s=6)
    for seconds in work_after_s:
        run.scenario.work(1, after=seconds)
    run.then(run.scenario.wait(20))
    assert run.outcomes() == ["resolved"]
    assert credit(run) == (worked, worked, worked)


def test_the_agents_echo_shows_that_a_slowly_confirmed_remedy_was_in_time(database):
    run = nudged(database, takes_s=6)
    run.then(run.scenario.wait(1).add(EventKind.NUDGE).work(1).wait(20))
    assert credit(run) == (True, 1, True)


def test_work_that_was_done_before_the_remedy_and_reported_after_is_not_credited(database):
    run = nudged(database)
    run.scenario.work(1, after=8).events[-1].occurred_at -= 9
    run.then(run.scenario.wait(20))
    assert (run.outcomes(), credit(run)) == (["resolved"], (False, 0, False))


def test_a_failed_delivery_mended_nothing(database):
    run = nudged(database, status=DecisionStatus.UNCONFIRMED)
    run.then(run.scenario.work(2).wait(10))
    assert (run.outcomes(), credit(run)) == (["resolved"], (False, 0, False))


def test_a_false_alarm_before_the_end_counts_for_no_remedy(database):
    run = nudged(database)
    run.supervisor.review(1, Verdict.WRONG)
    run.then(run.scenario.work(2).wait(10))
    assert credit(run) == (None, 0, False)
    assert run.journal.remedy_history().decisions == []


@pytest.mark.parametrize("later_s", [0, 60, 3 * 86_400])
def test_a_later_verdict_takes_the_credit_away_and_can_be_taken_back(database, later_s):
    run = nudged(database)
    run.then(run.scenario.work(2).wait(10))
    [act] = run.decisions()
    for verdict, credited, advice in (
        (Verdict.WRONG, (None, 0, False), None),
        (Verdict.RIGHT, (True, 1, True), "best so far: interrupt worked 1 of 1 times"),
    ):
        if later_s:
            run.clock.now += later_s
            run.restart()
        running = RemedyStats(run.journal.remedy_history())
        run.supervisor.review(1, verdict)
        running.credit(run.journal.incident(1), [])
        assert credit(run) == credited
        assert (
            running.advice(act) == RemedyStats(run.journal.remedy_history()).advice(act) == advice
        )
        samples = [row["samples"] for row in reports(run).kpis()[:2]]
        assert samples == 2 * [verdict == Verdict.RIGHT]


def test_a_false_alarm_does_not_prove_a_remedy(database):
    run = nudged(database)
    run.then(run.scenario.work(2).wait(10))
    incident, [act] = run.journal.incident(1), run.decisions()
    run.journal.save(
        [replace(incident, id=n) for n in range(1, 6)],
        [replace(act, id=n, incident_id=n, answered_at=act.acted_at) for n in range(1, 6)],
    )
    remedy_stats = RemedyStats(run.journal.remedy_history())
    assert remedy_stats.is_proven(act)
    remedy_stats.credit(replace(incident, verdict=Verdict.WRONG), [act])
    assert not remedy_stats.is_proven(act)


def test_each_line_of_a_story_is_true_at_its_time(database):
    run = nudged(database, mode=Mode.APPROVE)
    run.then(run.scenario.repeat(12, after=5))
    run.supervisor.answer(1, approved=True)
    run.then(run.scenario.repeat(2, after=5))
    run.then(run.scenario.work(2).wait(10))
    row, incident = reports(run).incident(1), run.journal.incident(1)
    assert row["detectors"][:2] == ["exact_loop", "near_loop"]
    [act] = row["decisions"]

    def timed(history):
        steps = list(story_entries(parse(IncidentDetail, row | {"history": history})))
        assert "near_loop" not in str([step for step in steps if step.at])
        assert "near_loop" in str(steps)
        return [(step.at, step.text.split(":")[0]) for step in steps[2:] if step.at][:-1]

    course = [
        (act["answered_at"], "interrupt approved by a person"),
        (act["acted_at"], "interrupt started"),
    ]
    assert timed([]) == [(act["created_at"], "interrupt drafted"), *course]
    assert timed(run.journal.history(incident, run.decisions())) == [
        (act["created_at"], "interrupt proposed"),
        *course,
        (act["acted_at"], "interrupt confirmed"),
    ]
