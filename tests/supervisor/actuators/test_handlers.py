"""Which command a handler is sent, for agents that are in no pane."""

import pytest

from fleetward_core.events import EventKind, Phase
from tests.support.scenario import Scenario
from tests.support.supervisor_harness import SupervisorHarness


def handled(database, commands, *scenarios, **settings):
    run = SupervisorHarness(database, *scenarios, tick_s=60, **settings)
    run.limit(has_pane=False, safe_now=frozenset(), commands=frozenset(commands))
    return run


def born(name, queued=0):
    scenario = Scenario(name).add(EventKind.HEARTBEAT, phase=Phase.PROMPT, name="lead", ok=True)
    return scenario.add(EventKind.QUEUE, amount=queued, name="lead")


def sent(run):
    return [(d.instance, d.command, d.peer, d.items) for d in run.decisions() if d.acted_at]


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ({"reassign", "message"}, ("busy", "reassign", "idle", 3)),
        ({"message"}, ("lead", "message", "idle", None)),
    ],
)
def test_half_a_busy_queue_is_moved_or_else_the_lead_is_asked(database, commands, expected):
    busy, idle, lead = born("busy", 5).prompt(), born("idle"), born("lead")
    run = handled(database, commands, busy, idle, lead)
    run.play_until(run.steps, lambda: (busy.work(6, after=10), idle.wait(60), lead.wait(60)))
    assert sent(run) == [expected]


def test_no_work_is_moved_to_a_peer_that_a_person_has_paused(database):
    busy, idle = born("busy", 5).prompt(), born("idle")
    run = handled(database, {"reassign"}, busy, idle)
    run.supervisor.overrides.set_paused("idle", True)
    run.play_until(run.steps, lambda: (busy.work(6, after=10), idle.wait(60)))
    assert run.steps() == ["rebalance held paused"]


@pytest.mark.parametrize(
    ("peers", "expected"),
    [(["idle"], ("lazy", "reassign", "idle", 4)), ([], ("lazy", "message", None, None))],
)
def test_a_queue_that_is_not_worked_on_goes_whole_to_an_idle_peer(database, peers, expected):
    scenarios = [born("lazy", 4), *map(born, peers)]
    run = handled(database, {"reassign", "message"}, *scenarios)
    run.play_until(run.steps, lambda: [scenario.wait(60) for scenario in scenarios])
    assert sent(run) == [expected]


def test_helpers_that_a_handler_started_count_against_the_cap(database):
    scenarios = [born(name).prompt() for name in "ab"]
    ladders = {"error_loop": ["spawn_helper"]}
    run = handled(database, {"spawn"}, *scenarios, helpers=1, ladders=ladders)
    run.then(
        scenarios[0].repeat(5, ok=False).wait(120),
        scenarios[1].wait(70).repeat(5, ok=False).wait(50),
    )
    assert [step for step in run.steps() if "spawn" in step] == [
        "spawn_helper confirmed",
        "spawn_helper blocked no_helper",
    ]


def test_a_handler_that_comes_late_still_gets_the_step(database):
    scenario = born("agent").prompt()
    run = handled(database, set(), scenario)
    run.then(scenario.wait(420))
    run.limit(has_pane=False, commands=frozenset({"interrupt"}))
    run.then(scenario.wait(60))
    assert run.steps() == ["interrupt blocked no_pane", "escalate sent", "interrupt confirmed"]


def test_a_paused_agent_is_left_alone_until_it_is_resumed(database):
    scenario = born("agent").prompt().work()
    run = handled(database, {"pause", "interrupt"}, scenario, detect={"max_cost_usd": 0.02})
    run.then(scenario.wait(60))
    run.then(scenario.work(1).wait(420))  # the call that was under way still ends
    assert [incident.kind for incident in run.journal.incidents()].count("stuck") == 0
    assert run.supervisor.resume("agent")
    run.then(scenario.wait(420))
    assert [step[1] for step in sent(run)][:2] == ["pause", "resume"]
    assert "stuck" in [incident.kind for incident in run.journal.incidents()]


def test_a_new_life_inherits_no_wait_and_no_queue():
    scenario = born("agent", 3).prompt().add(EventKind.WAIT, name="nobody").wait(5)
    scenario.add(EventKind.HEARTBEAT, phase=Phase.PROMPT, ok=True)
    assert scenario.wait(300).kinds() == []
