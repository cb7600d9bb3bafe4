"""A decision reaches one sub-agent through its hooks, or is withdrawn."""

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
from fleetward_supervisor.actuators.base import NullActuator
from fleetward_supervisor.actuators.hooks import HookActuator
from tests.support import Clock, wait_until
from tests.support.daemon import fleetward

MESSAGE = "[fleetward] Go on"


def payload(subagent="a1", name="PostToolBatch"):
    session = {"session_id": "talk", "transcript_path": "/home/a/.claude/projects/shop/talk.jsonl"}
    return json.dumps({"hook_event_name": name, "agent_id": subagent, **session})


class Hooks:
    def __init__(self, pool, wait_s=20):
        self.pool, self.clock, self.objection = pool, Clock(1000), None
        self.actuator = HookActuator(NullActuator(), lambda _: self.objection, self.clock, wait_s)
        self.call()

    def call(self, instance="api", **fields):
        return self.actuator.answer(instance, parse_hook(f"[]\n{payload(**fields)}".encode(), 0))

    def take(self, **fields):
        answer = wait_until(lambda: self.call(**fields))
        self.actuator.confirm(*answer["receipt"].values())
        return answer["output"]

    def send(self, action=Action.INTERVENE, **changes):
        fields = {"instance": "api", "run": "talk/a1", "parent_run": "talk", "message": MESSAGE}
        decision = SimpleNamespace(action=action, **fields | changes)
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
    assert [hooks.call(**other) for other in others] == 4 * [{}]
    assert hooks.take() == {
        "hookSpecificOutput": {"hookEventName": "PostToolBatch", "additionalContext": MESSAGE}
    }
    assert (sent.result().status, hooks.call()) == ("confirmed", {})


def test_a_stop_waits_for_a_hook_that_can_stop_and_then_the_parent_is_told(pool):
    hooks = Hooks(pool)
    sent = hooks.send(Action.STOP_SUBAGENT)
    wait_until(hooks.call)
    assert hooks.call(name="PostToolUseFailure") == {}
    assert hooks.take()["continue"] is False
    assert MESSAGE in str(hooks.take(subagent=None, name="UserPromptSubmit"))
    assert sent.result().result == "a hook stopped it, and its parent was told why"


def test_what_no_hook_takes_in_time_is_withdrawn(pool):
    hooks = Hooks(pool, wait_s=0.05)
    assert (hooks.send().result().status, hooks.call()) == ("held", {})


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
    assert hooks.call() == {}


def test_a_message_for_a_subagent_whose_hooks_fell_silent_is_not_typed_to_its_parent(pool):
    hooks = Hooks(pool)
    assert ("talk/a1", HookOperation.STOP) in hooks.actuator.capabilities("api").hooks
    hooks.clock.now += 20
    assert not hooks.actuator.capabilities("api").hooks
    assert hooks.send().result().status == "held"


def test_a_main_run_is_left_to_its_pane(pool):
    hooks = Hooks(pool)
    hooks.call(subagent=None)
    assert hooks.send(run="talk", parent_run=None).result().result == "no panes are watched"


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
