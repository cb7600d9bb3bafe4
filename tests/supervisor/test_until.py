"""`--until` with real checks, and what happens without it to an agent that gives up."""

import os
from concurrent.futures import wait
from contextlib import ExitStack

import pytest

from fleetward_core.events import EventKind, Phase
from fleetward_core.settings import ActSettings
from fleetward_supervisor.until.goals import Goal, SavedGoals, save_goal
from fleetward_supervisor.until.plugin import until_plugin
from tests.support.scenario import START, Scenario, in_pane
from tests.support.supervisor_harness import SupervisorHarness

pytestmark = pytest.mark.integration

CHECK = 'echo "$MARK$OTEL_SERVICE_NAME" >> runs; test -e done.txt # password=hunter2hunter2'
ENVIRONMENT = {"PATH": os.defpath, "MARK": "ran", "OTEL_SERVICE_NAME": "the agent's"}
SENT, TOLD = "intervene confirmed", "escalate sent"


class Story:
    def __init__(self, database, home, folder, stack, agent, **settings):
        self.agent, self._runs = agent, folder / "runs"
        save_goal(home, "agent", Goal(CHECK, str(folder), START))
        goals, limits = SavedGoals(home, lambda name: ENVIRONMENT), ActSettings(until_rounds=2)

        def plugins(actuator):
            def make(context):
                plugin = until_plugin(stack, goals, limits, actuator, context)
                self._source = plugin.source
                return plugin

            return [make]

        self.harness = SupervisorHarness(database, agent, plugins=plugins, tick_s=10, **settings)

    def rest(self, seconds=60):
        """Until it gets a message. The checks run in real time, so each tick waits for them."""
        self.agent.pane("at_prompt")
        heard = len(self.harness.messages)
        for _ in range(seconds // 10):
            self.harness.then(self.agent.wait(10))
            wait([check.failure for check in self._source._checks.values()])
            if len(self.harness.messages) > heard:
                break
        return self.harness.steps()

    def turn(self, calls=3, **options):
        self.agent.pane("working").add(EventKind.NUDGE, phase=Phase.MODEL)
        self.agent.work(calls, **options).say("It is done.")
        return self.rest()

    def runs(self):
        return self._runs.read_text().split() if self._runs.exists() else []


@pytest.fixture
def story(database, home, tmp_path):
    with ExitStack() as stack:
        yield lambda agent, **settings: Story(database, home, tmp_path, stack, agent, **settings)


def test_it_is_sent_on_until_the_check_passes_whatever_it_says(story, tmp_path):
    told = story(in_pane().work().say("It is done."))
    assert told.rest() == [SENT]
    [message] = told.harness.messages
    assert "(echo, runs, test, done.txt)" in message
    assert "hunter2" not in message + told.harness.journal.incidents()[0].evidence

    (tmp_path / "done.txt").touch()
    told.turn()
    told.agent.add(EventKind.UNFINISHED)
    assert told.rest(330) == [SENT]
    assert (told.runs(), told.harness.outcomes()) == (["ran", "ran"], ["resolved"])

    (tmp_path / "done.txt").unlink()
    told.turn()
    assert "reminder 1 of 2" in told.harness.messages[1]


@pytest.mark.parametrize("calls", [0, 3])
def test_rounds_are_spent_despite_work_and_a_restart_and_refilled_by_a_person(story, calls):
    told = story(in_pane().work().say("It is done."), refill_s=1)
    told.rest()
    assert told.turn(calls) == [SENT, SENT]
    told.harness.restart()
    assert told.turn(calls) == [SENT, SENT, TOLD]
    assert "ended with status 1; it was sent on as often as" in told.harness.notices[0].text
    assert told.turn() == [SENT, SENT, TOLD, SENT]


def test_the_guards_apply(story):
    told = story(in_pane().work().say("It is done."), mode="approve")
    assert (told.rest(), told.harness.messages) == (["intervene proposed approval"], [])


@pytest.mark.parametrize(
    "agent",
    [
        lambda: Scenario(),
        lambda: in_pane().work().add(EventKind.QUESTION, phase=Phase.PROMPT),
        lambda: in_pane().work().add(EventKind.TURN_ENDED, phase=Phase.PROMPT, ok=False),
    ],
    ids=["no task yet", "a question", "an error"],
)
def test_a_stop_with_another_cause_is_not_checked(story, agent):
    told = story(agent())
    told.rest()
    assert told.runs() == []


def test_an_agent_that_a_person_interrupted_is_not_sent_on_until_its_next_turn(story):
    agent = in_pane().work().add(EventKind.TURN_ENDED, phase=Phase.PROMPT, ok=None)
    told = story(agent.add(EventKind.INTERRUPTED))
    assert (told.rest(), told.runs()) == ([], [])
    assert told.turn() == [SENT]


def test_an_agent_that_was_stopped_at_its_spending_limit_stays_stopped(story):
    told = story(in_pane(), detect={"max_cost_usd": 0.05})
    told.harness.play_until(told.harness.steps, lambda: told.agent.work(1))
    assert (told.rest(90), told.runs()) == (["interrupt confirmed", TOLD], [])


def test_a_goal_lasts_only_for_the_agent_that_it_was_given_to(home):
    goal = Goal("make test", "/project", START)
    for name in ("here", "gone", "replaced"):
        save_goal(home, name, goal)
    save_goal(home, "replaced", None)
    assert SavedGoals(home, {"here": {}, "replaced": {}}.get).current() == {"here": goal}


def test_without_a_check_a_person_is_told_and_the_agent_left_alone(database):
    agent = in_pane().work().add(EventKind.UNFINISHED, detail="I give up.").pane("at_prompt")
    harness = SupervisorHarness(database, agent.wait(280), tick_s=20).play()
    assert harness.steps() == []
    assert harness.then(agent.wait(40)).steps() == [TOLD]
    assert "(unfinished): it stopped, and said: I give up." in harness.notices[0].text
