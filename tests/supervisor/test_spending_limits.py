"""The limits on a run's spending rate and on the fleet's spending for a day."""

from fleetward.api.queries import Queries
from fleetward_core.events import EventKind, Phase
from fleetward_core.formatting import cells
from fleetward_core.settings import Settings
from fleetward_core.views import parse
from fleetward_core.views.status import InstanceStatus
from tests.support.scenario import Scenario, in_pane, incidents_of
from tests.support.supervisor_harness import SupervisorHarness

# Each call of a scenario costs a cent.
RATE = Settings(detect={"max_cost_usd_per_hour": 3})


def test_the_rate_limit_stops_fast_spending_and_not_the_same_sum_spent_slowly():
    [incident] = in_pane().work(40).incidents(RATE)
    assert (incident.kind, incident.evidence) == (
        "overspend",
        "it spends $4.8 an hour, over its limit of $3",
    )
    assert in_pane().work(40, after=20).kinds(RATE) == []


def test_the_fleets_limit_adds_up_a_day_of_all_agents_live_and_in_a_replay(database):
    detect = {"max_fleet_cost_usd_per_day": 0.155}
    done = Scenario("done").prompt().work(10).end().wait(100)
    busy = in_pane(instance="busy").wait(60).work(10).wait(40)
    run = SupervisorHarness(database, done, busy, detect=detect).play()
    for incidents in run.journal.incidents(), incidents_of([done, busy], Settings(detect=detect)):
        assert [(each.instance, each.evidence) for each in incidents] == [
            ("busy", "the fleet has cost $0.2 in 24 hours, over its limit of $0.155")
        ]
    assert run.steps()[0] == "interrupt confirmed"


def test_spending_of_more_than_a_day_ago_does_not_count():
    settings = Settings(detect={"max_fleet_cost_usd_per_day": 0.155})
    earlier, later = Scenario("a").work(10).end(), Scenario("b", start=90_000).work(10).wait(5)
    assert incidents_of([earlier, later], settings) == []


def test_status_shows_the_runs_spending_rate_and_its_own_context(database):
    story = in_pane().in_run("first").work(9)
    story.add(
        EventKind.MODEL_CALL,
        phase=Phase.TOOL,
        ok=True,
        input_tokens=150_000,
        output_tokens=1,
        amount=200_000,
    )
    story.in_run("first/a", "first").work(1).wait(5)
    run = SupervisorHarness(database, story).play()
    [row] = parse(list[InstanceStatus], Queries(database, Settings(), run.clock).status())
    assert (row.context_tokens, row.context_share, row.cost_per_hour) == (150_000, 0.75, 1.2)
    assert {"Per hour": "$1.20", "Context": "75%"}.items() <= cells.of_status(row).items()
