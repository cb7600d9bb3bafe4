"""The ladders of an agent that only its hooks can reach."""

import pytest

from fleetward_core.actions import HookOperation
from fleetward_core.events import EventKind, Origin, Phase
from tests.support.scenario import Scenario, in_pane
from tests.support.supervisor_harness import SupervisorHarness

MESSAGE, DENY, STOP = HookOperation.MESSAGE, HookOperation.DENY, HookOperation.STOP


def escalated(database, operations, origin=Origin.LOCAL, hangs=False, ended_by=None, **settings):
    scenario = Scenario().prompt().work()
    if ended_by:
        scenario.add(EventKind.TURN_ENDED, phase=Phase.PROMPT, ok=False, status_code=ended_by)
    harness = SupervisorHarness(database, scenario, tick_s=15, **settings)
    hooks = frozenset(("talk", operation) for operation in operations)
    harness.limit(has_pane=False, safe_now=frozenset(), can_resume=False, hooks=hooks)

    def go_on():
        for _ in range(5):
            scenario.wait(20) if hangs or ended_by else scenario.call("make", "no rule", ok=False)
        for event in scenario.events:
            event.run, event.origin = "talk", origin

    harness.play_until(lambda: "escalate sent" in harness.steps(), go_on)
    return harness.steps()[:-1]


@pytest.mark.parametrize(
    ("operations", "actions"),
    [
        ([MESSAGE, DENY, STOP], ["interrupt", "deny_call", "end_turn"]),
        ([MESSAGE, DENY], ["interrupt", "deny_call"]),
        ([MESSAGE, STOP], ["interrupt", "interrupt", "end_turn"]),
    ],
)
def test_a_loop_gets_the_steps_that_its_hooks_can_take(database, operations, actions):
    assert escalated(database, operations) == [f"{action} confirmed" for action in actions]


def test_a_ladder_that_only_sends_messages_ends_no_turn(database):
    steps = escalated(database, HookOperation, ladders={"error_loop": ["intervene"]})
    assert steps == ["intervene confirmed"]


@pytest.mark.parametrize(
    ("situation", "step"),
    [
        ({"origin": Origin.UNBOUND}, "interrupt blocked unbound_telemetry"),
        ({"mode": "observe"}, "interrupt observed mode"),
        ({"hangs": True}, "interrupt blocked no_pane"),
        ({"ended_by": 500}, "intervene blocked no_pane"),
    ],
)
def test_the_guards_hold_for_hooks(database, situation, step):
    assert escalated(database, HookOperation, **situation) == [step]


def test_in_a_pane_an_ignored_message_is_followed_by_keys_before_a_helper(database):
    scenario = in_pane().work()
    harness = SupervisorHarness(database, scenario, tick_s=15)
    harness.limit(told_by_hook=frozenset({"talk"}))

    def go_on():
        for _ in range(5):
            scenario.call("make", "no rule", ok=False)
        for event in scenario.events:
            event.run = None if event.origin == Origin.PANE else "talk"

    harness.play_until(lambda: len(harness.steps()) >= 3, go_on)
    assert [step.split()[0] for step in harness.steps()] == [*2 * ["interrupt"], "spawn_helper"]
