"""A decision reaches one run through its hooks, or is withdrawn."""

import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from fleetward.api.routes.hooks import hook_routes
from fleetward.daemon.background import serve_http
from fleetward_collector.hooks import parse_hook
from fleetward_core.actions import HookOperation
from fleetward_core.home import DaemonAddress
from fleetward_core.vocabulary import Action
from fleetward_supervisor.actuators.base import Capabilities, Delivery
from fleetward_supervisor.actuators.hooks import HookActuator
from tests.support import Clock, wait_until
from tests.support.daemon import fleetward

MESSAGE = "[fleetward] Go on"
MAIN = {"run": "talk", "parent_run": None}
CLAUDE = "/home/a/.claude/projects/shop/talk.jsonl"


def payload(subagent="a1", name="PostToolBatch", file=CLAUDE):
    session = {"session_id": "talk", "transcript_path": file}
    return json.dumps({"hook_event_name": name, "agent_id": subagent, **session})


class Hooks:
    def __init__(self, pool, wait_s=20, **pane):
        self.pool, self.clock, self.objection = pool, Clock(1000), None
        panes = SimpleNamespace(
            capabilities=lambda _: Capabilities(**{"has_pane": True} | pane),
            carry_out=lambda _: Delivery("confirmed", "typed"),
        )
        self.actuator = HookActuator(panes, lambda _: self.objection, self.clock, wait_s)
        self.call()

    def call(self, instance="api", **fields):
        return self.actuator.answer(instance, parse_hook(f"[]\n{payload(**fields)}".encode(), 0))

    def take(self, **fields):
        answer = wait_until(lambda: self.call(**fields))
        self.actuator.confirm(answer.recipient, answer.id)
        return answer.output

    def send(self, action=Action.INTERVENE, **changes):
        fields = {"instance": "api", "run": "talk/a1", "parent_run": "talk", "message": MESSAGE}
        decision = SimpleNamespace(
            action=action, **{"ladder": "loop", "question": None} | fields | changes
        )
        return self.pool.submit(self.actuator.carry_out, decision)


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as threads:
        yield threads


def test_a_message_goes_once_to_exactly_its_run(pool):
    hooks = Hooks(pool)
    sent = hooks.send()
    wait_until(hooks.call)
    others = [{"subagent": "a2"}, {"subagent": None}, {"instance": "web"}, {"name": "SubagentStop"}]
    assert [hooks.call(**other) for other in others] == 4 * [None]
    assert hooks.take() == {
        "hookSpecificOutput": {"hookEventName": "PostToolBatch", "additionalContext": MESSAGE}
    }
    assert (sent.result().status, hooks.call()) == ("confirmed", None)


def test_a_stop_waits_for_a_hook_that_can_stop_and_then_the_parent_is_told(pool):
    hooks = Hooks(pool)
    sent = hooks.send(Action.STOP_SUBAGENT)
    wait_until(hooks.call)
    assert hooks.call(name="PostToolUseFailure") is None
    assert hooks.take()["continue"] is False
    assert MESSAGE in str(hooks.take(subagent=None, name="UserPromptSubmit"))
    assert sent.result().result == "a hook stopped it, and its parent was told why"


def test_what_no_hook_takes_in_time_is_withdrawn(pool):
    hooks = Hooks(pool, wait_s=0.05)
    assert (hooks.send().result().status, hooks.call()) == ("held", None)


def test_an_answer_that_its_hook_never_printed_is_not_confirmed(pool):
    hooks = Hooks(pool)
    sent = hooks.send()
    wait_until(hooks.call)
    hooks.actuator.close()
    assert sent.result().status == "unconfirmed"


def test_a_pause_withdraws_what_waits_for_a_hook(pool):
    hooks = Hooks(pool)
    hooks.objection = "acting is paused"
    sent = hooks.send()
    wait_until(lambda: hooks.call() or sent.done())
    assert (sent.result().status, sent.result().result) == ("held", "acting is paused")
    hooks.objection = None
    assert hooks.call() is None


def test_a_remedy_that_waits_does_not_reach_the_turn_that_a_person_begins_next(pool):
    hooks = Hooks(pool, has_pane=False)
    hooks.call(subagent=None)
    sent = hooks.send(Action.END_TURN, **MAIN)
    wait_until(lambda: hooks.actuator._mailbox._envelopes)
    for name in ("UserPromptSubmit", "PreToolUse", "PostToolBatch"):
        assert hooks.call(subagent=None, name=name) is None
    assert sent.result().status == "held"
    hooks.clock.now += 10
    hooks.send(Action.END_TURN, **MAIN)
    assert hooks.take(subagent=None)["continue"] is False


def test_a_message_for_a_subagent_whose_hooks_fell_silent_is_not_typed_to_its_parent(pool):
    hooks = Hooks(pool)
    assert ("talk/a1", HookOperation.STOP) in hooks.actuator.capabilities("api").hooks
    hooks.clock.now += 20
    assert not hooks.actuator.capabilities("api").hooks
    assert hooks.send().result().status == "held"


def test_a_main_run_is_interrupted_by_a_hook_first_and_by_keys_if_that_was_ignored(pool):
    hooks = Hooks(pool)
    hooks.call(subagent=None)
    sent = hooks.send(Action.INTERRUPT, **MAIN)
    assert MESSAGE in str(hooks.take(subagent=None))
    assert sent.result().result == "a hook gave it the message"
    assert hooks.send(Action.INTERRUPT, **MAIN).result().result == "typed"


@pytest.mark.parametrize(
    ("last_hook", "pane", "changes"),
    [
        ("PostToolBatch", {}, {"ladder": "stuck"}),
        ("PostToolBatch", {}, {"message": None}),
        ("PostToolBatch", {"safe_now": frozenset({Action.INTERVENE})}, {}),
        ("Stop", {}, {}),
        ("UserPromptSubmit", {}, {}),
    ],
)
def test_keys_are_used_where_no_hook_will_come_or_a_message_is_not_enough(
    pool, last_hook, pane, changes
):
    hooks = Hooks(pool, **pane)
    if last_hook == "Stop":
        hooks.call(subagent=None)
    hooks.call(subagent=None, name=last_hook)
    assert hooks.send(Action.INTERRUPT, **MAIN | changes).result().result == "typed"


@pytest.mark.parametrize(
    ("file", "action", "name", "expected"),
    [
        (CLAUDE, Action.DENY_CALL, "PreToolUse", '"permissionDecision": "deny"'),
        (CLAUDE, Action.END_TURN, "PostToolBatch", '"continue": false'),
        (CLAUDE, Action.INTERVENE, "Stop", '"decision": "block"'),
        ("rollout-1", Action.INTERRUPT, "PostToolUse", '"additionalContext": "[fleetward]'),
        ("rollout-1", Action.DENY_CALL, "PreToolUse", '"permissionDecision": "deny"'),
        ("session-1", Action.INTERRUPT, "AfterTool", '"additionalContext": "[fleetward]'),
        ("session-1", Action.DENY_CALL, "BeforeTool", '"decision": "deny"'),
        ("session-1", Action.END_TURN, "AfterTool", '"continue": false'),
    ],
)
def test_each_client_is_answered_in_its_own_form_with_no_pane(pool, file, action, name, expected):
    hooks = Hooks(pool, has_pane=False)
    hooks.call(subagent=None, file=file, name="PostToolBatch" if name == "Stop" else name)
    hooks.clock.now += 60  # longer than a run in a pane is waited for
    sent = hooks.send(action, **MAIN)
    wait_until(lambda: hooks.actuator._mailbox._envelopes)
    assert expected in json.dumps(hooks.take(subagent=None, file=file, name=name))
    assert sent.result().status == "confirmed"


@pytest.mark.integration
def test_the_hook_command_prints_a_remedy_only_if_it_is_bound(pool, home):
    hooks, calls = Hooks(pool), []
    follower = SimpleNamespace(take=calls.append, instance_of=lambda _: None)
    app = Starlette(
        routes=[Mount("/api/v1", routes=hook_routes(follower, hooks.actuator, time.time))]
    )
    with socket.create_server(("127.0.0.1", 0)) as listener, serve_http(app, listener):
        home.token()
        home.announce(DaemonAddress(os.getpid(), listener.getsockname()[1], None))
        sent = hooks.send()
        assert fleetward("hook", "--pane-only", input=payload("a2")).stdout == ""
        assert fleetward("hook", input=payload()).stdout == ""
        assert wait_until(lambda: calls)[0].run == "talk/a1"
        late = (
            f"http://127.0.0.1:{listener.getsockname()[1]}/api/v1/hook?sent_at={time.time() - 60}"
        )
        build_opener(ProxyHandler({})).open(late, f"[]\n{payload()}".encode()).close()
        assert calls[-1].at < time.time() - 59
        follower.instance_of = lambda _: "api"
        printed = wait_until(lambda: fleetward("hook", input=payload()).stdout)
        assert json.loads(printed)["hookSpecificOutput"]["additionalContext"] == MESSAGE
        assert sent.result().status == "confirmed"
