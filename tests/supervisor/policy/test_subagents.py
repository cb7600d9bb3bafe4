"""The remedies for a sub-agent's fault, and whose ladder and budget a step counts on."""

from contextlib import contextmanager

import pytest

from fleetward_core.actions import HookOperation
from fleetward_core.commands import CommandKind
from fleetward_core.events import EventKind, Phase
from fleetward_core.vocabulary import Action
from tests.support.scenario import in_pane
from tests.support.supervisor_harness import SupervisorHarness

QUICK = {"tick_s": 15}
SUB = "talk/a1"
HOOKED = frozenset((run, each) for run in (SUB, "talk/a2") for each in HookOperation)


@contextmanager
def as_run(scenario, run):
    """Gives the events of the block, but for the pane's, to that run."""
    known = len(scenario.events)
    yield scenario
    parent, _, subagent = run.partition("/")
    for event in scenario.events[known:]:
        if event.kind != EventKind.ACTIVITY:
            event.run, event.parent_run = run, parent if subagent else None
            event.subagent = subagent or None


def delegating(database, *subagents, parent_tool=None, **settings):
    with as_run(in_pane(client="codex"), "talk") as scenario:
        scenario.prompt().work()
        scenario.add(EventKind.MODEL_CALL, phase=Phase.TOOL, ok=True)
        scenario.add(EventKind.TOOL_STARTED, phase=Phase.TOOL, name=parent_tool)
    for subagent in subagents:
        with as_run(scenario.wait(1), subagent):
            scenario.add(EventKind.RUN_STARTED, phase=Phase.MODEL)
    if not parent_tool:
        with as_run(scenario.wait(1), "talk"):
            scenario.add(EventKind.TURN_ENDED, phase=Phase.PROMPT)
    return SupervisorHarness(database, scenario, **QUICK | settings)


def loop(harness, *runs):
    for _ in range(5):
        for run in runs:
            with as_run(harness.scenario, run) as scenario:
                scenario.call("make", "no rule", ok=False)


def until_escalated(harness, run=SUB):
    harness.play_until(lambda: "escalate sent" in harness.steps(), lambda: loop(harness, run))
    return [decision.action for decision in harness.decisions()]


@pytest.mark.parametrize(
    ("capabilities", "actions"),
    [
        ({"hooks": HOOKED}, ["intervene", "stop_subagent", "tell_parent"]),
        ({"listed_subagents": {SUB}}, ["stop_subagent", "tell_parent"]),
        ({"listed_subagents": {"talk/a2"}}, ["tell_parent"]),
        ({"conversation": "another"}, []),
        ({"has_pane": False, "commands": frozenset(CommandKind)}, ["interrupt"]),
    ],
)
def test_its_ladder_ends_in_an_escalation_and_spares_its_parent(database, capabilities, actions):
    harness = delegating(database, SUB)
    harness.limit(**capabilities)
    assert until_escalated(harness) == [*actions, "escalate"]
    assert {(each.run, each.parent_run) for each in harness.decisions()} == {(SUB, "talk")}


def test_a_ladder_of_messages_stops_no_subagent(database):
    harness = delegating(database, SUB, ladders={"error_loop": ["intervene"]})
    harness.limit(hooks=HOOKED)
    assert until_escalated(harness) == ["intervene", "tell_parent", "escalate"]
    assert "Your call to bash" in harness.messages[0]
    assert "Your sub-agent a1 keeps getting the same failure from bash" in harness.messages[1]


@pytest.mark.parametrize(
    ("tool", "siblings", "step"),
    [
        ("wait_agent", [], "interrupt confirmed"),
        ("wait_agent", ["talk/a2"], "tell_parent held unsafe_screen"),
        ("exec_command", [], "tell_parent held unsafe_screen"),
    ],
)
def test_a_parent_in_mid_turn_gets_escape_only_if_it_waits_for_that_one(
    database, tool, siblings, step
):
    harness = delegating(database, SUB, *siblings, parent_tool=tool)
    harness.limit(safe_now={Action.INTERRUPT})

    def more():
        loop(harness, SUB)
        for sibling in siblings:
            with as_run(harness.scenario, sibling) as scenario:
                scenario.work(1)

    harness.play_until(harness.steps, more)
    assert harness.steps()[0] == step
    assert all("Your sub-agent a1" in message for message in harness.messages)


def test_each_subagent_has_its_own_ladder_within_the_hourly_cap(database):
    harness = delegating(database, SUB, "talk/a2", hourly_cap=3)
    harness.limit(hooks=HOOKED)
    harness.play_until(lambda: len(harness.steps()) >= 5, lambda: loop(harness, SUB, "talk/a2"))
    assert harness.steps()[:4] == [
        *(2 * ["intervene confirmed"]),
        "stop_subagent confirmed",
        "stop_subagent blocked hourly_cap",
    ]


@pytest.mark.parametrize(
    ("safe_now", "steps"),
    [
        ({Action.STOP_SUBAGENT, Action.INTERVENE}, ["stop_subagent confirmed", "escalate sent"]),
        (set(), ["escalate sent"]),
    ],
)
def test_spending_by_subagents_is_stopped_or_escalated_at_once(database, safe_now, steps):
    harness = delegating(database, SUB, "talk/a2", detect={"max_cost_usd": 0.2})
    harness.limit(has_subagents=True, safe_now=safe_now)
    for run in (SUB, "talk/a2"):
        with as_run(harness.scenario, run) as scenario:
            scenario.work(10)
    harness.then(harness.scenario.wait(15))
    assert harness.steps() == steps
    assert not any(harness.messages)


def test_a_fresh_conversation_starts_at_the_first_step_with_a_full_budget(database):
    harness = SupervisorHarness(database, in_pane(), **QUICK)
    assert until_escalated(harness, "talk") == ["interrupt", "spawn_helper", "restart", "escalate"]
    with as_run(harness.scenario, "talk") as scenario:
        scenario.add(EventKind.TURN_ENDED, phase=Phase.PROMPT)
    with as_run(harness.scenario.wait(5), "fresh") as scenario:
        scenario.prompt()
    harness.play_until(lambda: len(harness.messages) > 3, lambda: loop(harness, "fresh"))
    last = harness.decisions()[-1]
    assert (last.run, last.action, last.status) == ("fresh", "interrupt", "confirmed")
