"""A run that is over stays over, whatever arrives late, is lost, or is read again at a restart."""

import random

import pytest

from fleetward_analytics.frames import events_frame
from fleetward_analytics.snapshots import by_instance
from fleetward_analytics.state.instance import InstanceState, Measurements
from fleetward_core.events import EventKind, Phase
from fleetward_core.settings import DetectSettings, Settings
from tests.supervisor.test_runs import conversation, found, observed, with_subagent
from tests.support.scenario import Scenario, incidents_of
from tests.support.supervisor_harness import SupervisorHarness


def rest(story):
    return story.wait(1).add(EventKind.TURN_ENDED, phase=Phase.PROMPT)


def late_call(story, seconds):
    return story.add(EventKind.TOOL_CALL, phase=Phase.MODEL, occurred_at=story.now - seconds)


def subagents_call_after_the_turns_end(s):
    late_call(rest(s).wait(3).in_run("r/a", "r"), 4).wait(400)


def subagents_start_after_the_exit(s):
    s.pane("working").wait(1).pane("exited", ok=True).wait(1).in_run("r/a", "r")
    s.add(EventKind.RUN_STARTED, phase=Phase.MODEL, occurred_at=s.now - 2)
    s.wait(10).pane("at_prompt").wait(400)


def requests_call_after_many_other_requests(s):
    s.wait(1).end()
    for number in range(100):
        s.wait(0.01).in_run(str(number)).prompt().end()
    late_call(s.in_run("r"), 2).wait(400)


def program_killed_by_its_calls_timeout(s):
    s.pane("working").start("Bash", call_id=1).in_run("inner").prompt().work(2)
    s.in_run("r").wait(1).add(EventKind.TOOL_CALL, name="Bash", call_id=1, phase=Phase.MODEL)
    rest(s.work(2)).pane("at_prompt").wait(400)


def subagent_beside_a_call_that_has_finished(s):
    s.in_run("r/a", "r").work(14, after=30)


def subagent_given_the_same_job_again(s):
    for _ in range(6):
        s.in_run("r/a", "r").wait(1).add(EventKind.RUN_STARTED, phase=Phase.MODEL)
        rest(s.call("make test", "OK")).in_run("r").work(2)


HEALTHY = (
    subagents_call_after_the_turns_end,
    subagents_start_after_the_exit,
    requests_call_after_many_other_requests,
    program_killed_by_its_calls_timeout,
    subagent_beside_a_call_that_has_finished,
    subagent_given_the_same_job_again,
)


def test_healthy_runs_get_no_incident():
    scenarios = [Scenario(story.__name__).in_run("r").prompt().work() for story in HEALTHY]
    for scenario, story in zip(scenarios, HEALTHY, strict=True):
        story(scenario)
    settings = Settings(tick_s=30, detect={"outage_instances": 100})
    assert [(each.instance, each.kind) for each in incidents_of(scenarios, settings)] == []


def states_after_each_event(story):
    state = InstanceState(story.instance, DetectSettings(), Measurements())
    [(_, events)] = by_instance(events_frame(story.events))
    for event in events:
        state.extend([event])
        yield state


def test_a_program_that_outlives_its_call_does_not_take_the_pane():
    story = conversation().start("Bash", call_id=1).in_run("inner").prompt().work(1)
    story.in_run("first").work(2).in_run("inner").work(1)
    *_, state = states_after_each_event(story)
    assert (state.runs.main.identity.run, list(state.runs.others)) == ("first", ["inner"])


def test_a_very_deep_tree_of_subagents_can_be_read():
    story = Scenario().in_run("0").prompt()
    for depth in range(600):
        story.in_run(str(depth + 1), str(depth)).add(EventKind.RUN_STARTED, phase=Phase.UNKNOWN)
    *_, state = states_after_each_event(story)
    assert len(state.rows(story.now)) == 601


@pytest.mark.parametrize("has_random_parents", [False, True])
def test_the_open_runs_form_trees_in_any_order_of_events(has_random_parents):
    parents = {"a": None, "b": None, "a/x": "a", "a/y": "a/x", "b/x": "b"}
    chance, story = random.Random(0), Scenario()
    for _ in range(2000):
        run = chance.choice(list(parents))
        story.in_run(run, chance.choice([*parents, None]) if has_random_parents else parents[run])
        kind = chance.choice([EventKind.RUN_STARTED, EventKind.MODEL_CALL, EventKind.TURN_ENDED])
        at = story.wait(1).now - chance.choice([0, 5])
        story.add(kind, phase=chance.choice(list(Phase)), ok=True, occurred_at=at)
    for state in states_after_each_event(story):
        main, others = state.runs.main, state.runs.others
        assert main.parent is None
        assert main.identity.run not in others
        assert all(run.parent in (None, main, *others.values()) for run in others.values())


def test_a_restart_does_not_record_a_past_loop_again(database):
    story = conversation().repeat(8).work(5).wait(20)
    run = observed(database, story, tick_s=10)
    run.restart()
    assert found(run.then(story.work(10))) == [("loop", "first", "resolved")]


def subagent_that_ended():
    return rest(rest(with_subagent().work(2)).in_run("first").work(2)).pane("at_prompt")


def subagent_whose_end_was_lost():
    return rest(with_subagent().work(2).in_run("first").work(2)).pane("at_prompt")


def requests_that_ended():
    story = Scenario().in_run("slow").prompt().in_run("quick").prompt().work(1).wait(1).end()
    return story.in_run("slow").wait(1).end().in_run(None).every(2000, 4, EventKind.QUEUE)


@pytest.mark.parametrize(
    "past", [subagent_that_ended, subagent_whose_end_was_lost, requests_that_ended]
)
def test_a_restart_does_not_bring_back_a_run_of_hours_ago(database, past):
    story = past()
    story.wait(story.events[0].received_at + 8100 - story.now)
    run = SupervisorHarness(database, story, tick_s=60)
    run.clock.now = story.now - 60
    run.play().then(story.wait(420))
    assert (found(run), run.steps()) == ([], [])
