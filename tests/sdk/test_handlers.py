import json
import queue
import threading
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook

import fleetward
from fleetward_core.home import Home
from fleetward_sdk.connection import Connection
from fleetward_sdk.identity import Identity
from tests.support import wait_until
from tests.support.sdk import HASTY, first_step, incident_of, shared_daemon

pytestmark = pytest.mark.integration

AUTO = {"mode": "auto", "detect": HASTY}
REPLIES = {
    "w-busy": [(503, b""), (200, b'{"result": "cancelled"}')],
    "w-terse": [(204, b"")],
    "w-unable": [(200, b'{"ok": false, "result": "no\\u001b such task"}')],
    "w-moved": [(307, b"")],
}


@pytest.fixture(scope="module")
def webhook():
    """Yields its URL and the requests. Each instance gets its own replies, in order."""
    requests, replies = [], deepcopy(REPLIES)

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append((self.path, dict(self.headers), body))
            status, reply = replies[json.loads(body)["instance"]].pop(0)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook?team=a", requests
        server.shutdown()


@pytest.fixture(scope="module")
def daemon(webhook):
    hook = {"webhook": webhook[0], "webhook_commands": "interrupt", "webhook_instances": "w-*"}
    act = {"cool_down_s": 0.2, "ladders": {"error_loop": ["spawn_helper"]}}
    rules = [
        {"match": "asks-*", "mode": "approve"},
        {"match": "slow-*", "detect": {"stuck_s": 300, "max_cost_usd": 1}},
    ]
    with shared_daemon(**AUTO, act=act, handlers=hook, instances=rules) as running:
        yield running


@contextmanager
def registered(name, token=None, **handlers):
    """Yields the commands that its handlers were called with, once the daemon knows of them."""
    called = queue.Queue()

    def noting(handler):
        return lambda command: (called.put(command), handler(command))[1]

    noted = {kind: noting(each) for kind, each in handlers.items()}
    with fleetward.Handlers(name, token=token, **noted):
        file = Home.locate().path / "handlers.json"
        wait_until(lambda: file.exists() and f'"names":["{name}"]' in file.read_text())
        yield called


@contextmanager
def hanging(name, **options):
    with fleetward.Instance(name, **options) as agent, agent.turn(), agent.tool("fetch"):
        yield agent


def steps_until(client, name, last):
    def steps(incident):
        return [
            " ".join(filter(None, (d["action"], d["status"], d["guard"])))
            for d in incident["decisions"]
        ]

    return steps(incident_of(client, name, lambda incident: steps(incident)[-1:] == [last]))


def done(command):
    return f"did {command.kind}"


def fail(command):
    raise RuntimeError("no such task")


def test_a_ladder_is_climbed_through_handlers_and_their_results_are_kept(client):
    with (
        registered("a-*", interrupt=fail, restart=done) as called,
        registered("b", restart=done),
        registered("c", message=done),
        hanging("a-1"),
        hanging("b"),
        hanging("c"),
        hanging("d"),
    ):
        steps = {name: steps_until(client, name, "escalate sent")[:-1] for name in ("a-1", *"bcd")}
        results = [d["result"] for d in incident_of(client, "a-1")["decisions"]]

    assert steps == {
        "a-1": ["interrupt unconfirmed", "restart confirmed"],
        "b": ["restart confirmed"],
        "c": ["interrupt blocked no_handler"],
        "d": ["interrupt blocked no_pane"],
    }
    assert results[:2] == [
        "its handler failed: RuntimeError: no such task",
        "its handler did it: did restart",
    ]
    first = called.get_nowait()
    assert (first.kind, first.instance) == ("interrupt", "a-1")
    assert first.message.startswith("[fleetward]")


def test_handlers_are_behind_the_same_modes_and_guards(client):
    with (
        registered("asks-*", interrupt=done) as called,
        hanging("asks-known"),
        hanging("asks-forged", token="not its token"),
    ):
        assert steps_until(client, "asks-forged", "escalate sent")[0].endswith("unbound_telemetry")
        steps_until(client, "asks-known", "interrupt proposed approval")
        assert called.empty()
        client.answer(incident_of(client, "asks-known")["id"], "approve")
        assert first_step(client, "asks-known", "confirmed")["action"] == "interrupt"
        assert [command.instance for command in called.queue] == ["asks-known"]


def test_a_command_whose_holder_leaves_goes_to_another_with_the_same_id(client):
    stuck = threading.Event()
    with ExitStack() as agents:
        agents.callback(stuck.set)
        with registered("left", interrupt=lambda _: stuck.wait(60)) as called:
            agents.enter_context(hanging("left"))
            first = called.get(timeout=60)
        with registered("lef?", interrupt=done) as called:
            assert called.get(timeout=60) == first
            assert first_step(client, "left", "confirmed")["result"].endswith("did interrupt")


def test_an_agent_over_its_limit_is_paused_until_a_person_resumes_it(client):
    with (
        registered("slow-spender", pause=done, resume=done, interrupt=fail) as called,
        fleetward.Instance("slow-spender") as agent,
        agent.turn(),
    ):
        with agent.model_call("a-model") as call:
            call.cost_usd = 2
        first_step(client, agent.name, "confirmed")
        assert not client.steer(None, paused=False)["resumed"]
        assert client.steer(agent.name, paused=False)["resumed"]
        assert [called.get(timeout=60).kind for _ in range(2)] == ["pause", "resume"]
        assert not client.steer(agent.name, paused=False)["resumed"]


def test_a_crash_is_restarted_and_a_helper_is_spawned(client):
    with (
        registered("slow-*ing", restart=done, spawn=done) as called,
        fleetward.Instance("slow-failing") as failing,
        failing.turn(),
    ):
        fleetward.Instance("slow-crashing").close(MemoryError())
        for _ in range(4):
            with failing.tool("bash", {"command": "make"}) as call:
                call.result, call.failed = "no rule to make target", True
        commands = {(command := called.get(timeout=60)).kind: command for _ in range(2)}
    assert commands["restart"].instance == "slow-crashing"
    assert commands["spawn"].peer.startswith("helper-")
    assert "write the likely cause" in commands["spawn"].message


def test_a_supervisors_requests_reach_handlers_too(client):
    with (
        registered("told", message=done, terminate=done) as called,
        fleetward.Instance("told") as agent,
    ):
        assert agent.flush(60)
        for action in ("intervene", "terminate"):
            asked = {"action": action, "instance": "told", "text": "Wrap up", "by": "a test"}
            Connection(Home.locate()).call("requests", asked)
        commands = {(command := called.get(timeout=60)).kind: command for _ in range(2)}
    assert "Wrap up" in commands["message"].message
    assert commands["terminate"].message is None


def test_a_workers_token_takes_commands_for_its_own_name_alone(client):
    offer = {"listener": "x", "kinds": ["interrupt"], "has": [], "wait_s": 0}
    worker = Connection(Home.locate(), Identity("*", fleetward.instance_token("*")))
    with pytest.raises(fleetward.FleetwardError, match="cannot speak for 'other'"):
        worker.call("own/commands", offer | {"instances": ["other"]})
    with pytest.raises(fleetward.FleetwardError, match="not a valid request"):
        worker.call("own/commands", [])
    token = fleetward.instance_token("own")
    with (
        registered("*", worker.worker.token, interrupt=fail),
        registered("own", token, interrupt=done),
        hanging("other"),
        hanging("own", token=token),
    ):
        assert first_step(client, "other", "blocked")["guard"] == "no_pane"
        assert first_step(client, "own", "confirmed")["action"] == "interrupt"


def test_the_webhook_is_signed_and_tried_again_with_the_same_id(client, webhook):
    results, (_, requests) = {}, webhook
    with ExitStack() as agents:
        for name in (*REPLIES, "unmatched"):
            agents.enter_context(hanging(name))
        for name in (*REPLIES, "unmatched"):
            results[name] = first_step(client, name, "confirmed", "unconfirmed", "blocked")[
                "result"
            ]

    assert "has no handler" in results.pop("unmatched")
    assert results == {
        "w-busy": "the webhook did it: cancelled",
        "w-terse": "the webhook did it",
        "w-unable": "the webhook failed: no  such task",
        "w-moved": "the webhook failed: status 307",
    }
    verifier = Webhook((Home.locate().path / "webhook-secret").read_text())
    commands = [verifier.verify(body, headers) for _, headers, body in requests]
    first, again = (command for command in commands if command["instance"] == "w-busy")
    assert first == again
    assert (first["version"], first["kind"]) == (1, "interrupt")
    assert {path for path, _, _ in requests} == {"/hook?team=a"}
