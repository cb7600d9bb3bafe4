import json
import queue
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook

import fleetward
from fleetward.sdk.connection import Connection
from fleetward.sdk.identity import Identity
from fleetward_supervisor.acting.handlers import answered
from tests.support import wait_until
from tests.support.sdk import HASTY, daemon_for, incident_of

AUTO = {"mode": "auto", "detect": HASTY, "act": {"cool_down_s": 0.2}}


@contextmanager
def registered(home, name, token=None, **handlers):
    """Yields the commands that its handlers were called with, once the daemon knows of them."""
    called = queue.Queue()

    def noting(handler):
        return lambda command: (called.put(command), handler(command))[1]

    noted = {kind: noting(each) for kind, each in handlers.items()}
    with fleetward.Handlers(name, token=token, **noted):
        file = home.path / "handlers.json"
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


def test_a_ladder_is_climbed_through_handlers_and_their_results_are_kept(home):
    with (
        daemon_for(home, **AUTO) as client,
        registered(home, "a-*", interrupt=fail, restart=done) as called,
        registered(home, "b", restart=done),
        registered(home, "c", message=done),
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


def test_handlers_are_behind_the_same_modes_and_guards(home):
    with (
        daemon_for(home, detect=HASTY) as client,
        registered(home, "*", interrupt=done) as called,
        hanging("known"),
        hanging("forged", token="not its token"),
    ):
        assert steps_until(client, "forged", "escalate sent")[0].endswith("unbound_telemetry")
        steps_until(client, "known", "interrupt proposed approval")
        assert called.empty()
        client.answer(incident_of(client, "known")["id"], "approve")
        steps_until(client, "known", "interrupt confirmed")
        assert [command.instance for command in called.queue] == ["known"]


def test_a_command_outlives_the_daemon_and_is_carried_out_once(home):
    release = threading.Event()
    called = queue.Queue()

    def slow(command):
        called.put(command)
        release.wait(60)
        return "at last"

    with fleetward.Handlers("agent", interrupt=slow), hanging("agent"):
        with daemon_for(home, **AUTO):
            called.get(timeout=60)
        release.set()  # its answer finds no daemon
        with daemon_for(home, mode="auto", detect=HASTY) as client:
            incident = incident_of(client, "agent", lambda i: i["decisions"][0]["result"])
    assert incident["decisions"][0]["result"] == "its handler did it: at last"
    assert called.empty()


def test_a_command_whose_holder_leaves_goes_to_another_with_the_same_id(home):
    stuck = threading.Event()
    with daemon_for(home, **AUTO) as client, ExitStack() as agents:
        with registered(home, "agent", interrupt=lambda _: stuck.wait(60)) as called:
            agents.enter_context(hanging("agent"))
            first = called.get(timeout=60)
        with registered(home, "agen?", interrupt=done) as called:
            assert called.get(timeout=60) == first
            assert incident_of(client, "agent", lambda i: i["decisions"][0]["result"])
    stuck.set()


def test_a_handler_that_never_answers_is_given_up_on(home):
    stuck = threading.Event()
    with (
        daemon_for(home, handlers={"timeout_s": 1}, **AUTO) as client,
        registered(home, "agent", interrupt=lambda _: stuck.wait(60)) as called,
        hanging("agent"),
    ):
        assert steps_until(client, "agent", "escalate sent")[0] == "interrupt unconfirmed"
        assert "did not answer in 1 s" in incident_of(client, "agent")["decisions"][0]["result"]
        assert called.qsize() == 1
    stuck.set()


def test_an_agent_over_its_limit_is_paused_until_a_person_resumes_it(home):
    with (
        daemon_for(home, mode="auto", detect=HASTY | {"max_cost_usd": 1}) as client,
        registered(home, "spender", pause=done, resume=done, interrupt=fail) as called,
        fleetward.Instance("spender") as agent,
        agent.turn(),
    ):
        with agent.model_call("a-model") as call:
            call.cost_usd = 2
        incident_of(client, "spender", lambda i: "confirmed" in str(i["decisions"]))
        assert not client.steer(None, paused=False)["resumed"]
        assert client.steer("spender", paused=False)["resumed"]
        assert [called.get(timeout=60).kind for _ in range(2)] == ["pause", "resume"]
        assert not client.steer("spender", paused=False)["resumed"]


def test_a_crash_is_restarted_and_a_helper_is_spawned(home):
    ladders = {"error_loop": ["spawn_helper"]}
    with (
        daemon_for(home, mode="auto", act={"ladders": ladders}),
        registered(home, "*", restart=done, spawn=done) as called,
        fleetward.Instance("failing") as failing,
        failing.turn(),
    ):
        fleetward.Instance("crashing").close(MemoryError())
        for _ in range(4):
            with failing.tool("bash", {"command": "make"}) as call:
                call.result, call.failed = "no rule to make target", True
        commands = {(command := called.get(timeout=60)).kind: command for _ in range(2)}
    assert commands["restart"].instance == "crashing"
    assert commands["spawn"].peer.startswith("helper-")
    assert "write the likely cause" in commands["spawn"].message


def test_a_supervisors_requests_reach_handlers_too(home):
    with (
        daemon_for(home, mode="auto", act={"cool_down_s": 0.2}) as client,
        registered(home, "agent", message=done, terminate=done) as called,
        fleetward.Instance("agent"),
    ):
        wait_until(lambda: [row for row in client.status() if row["state"] != "unknown"])
        for action in ("intervene", "terminate"):
            asked = {"action": action, "instance": "agent", "text": "Wrap up", "by": "a test"}
            Connection(home).call("requests", asked)
        commands = {(command := called.get(timeout=60)).kind: command for _ in range(2)}
    assert "Wrap up" in commands["message"].message
    assert commands["terminate"].message is None


def test_a_workers_token_takes_commands_for_its_own_name_alone(home):
    offer = {"listener": "x", "kinds": ["interrupt"], "has": [], "wait_s": 0}
    with daemon_for(home, **AUTO) as client:
        worker = Connection(home, Identity("*", fleetward.instance_token("*")))
        with pytest.raises(fleetward.FleetwardError, match="cannot speak for 'other'"):
            worker.call("own/commands", offer | {"instances": ["other"]})
        with pytest.raises(fleetward.FleetwardError, match="not a valid request"):
            worker.call("own/commands", [])
        token = fleetward.instance_token("own")
        with (
            registered(home, "*", worker.worker.token, interrupt=fail),
            registered(home, "own", token, interrupt=done),
            hanging("other"),
            hanging("own", token=token),
        ):
            assert steps_until(client, "other", "escalate sent")[0] == "interrupt blocked no_pane"
            assert steps_until(client, "own", "escalate sent")[0] == "interrupt confirmed"


@contextmanager
def webhook_answering(replies):
    """Yields its URL and the requests. Each instance gets its own replies, in order."""
    requests = []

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


def test_the_webhook_is_signed_and_tried_again_with_the_same_id(home):
    replies = {
        "w-busy": [(503, b""), (200, b'{"result": "cancelled"}')],
        "w-terse": [(204, b"")],
        "w-unable": [(200, b'{"ok": false, "result": "no\\u001b such task"}')],
        "w-moved": [(307, b"")],
    }
    with webhook_answering(replies) as (url, requests), ExitStack() as agents:
        hook = {"webhook": url, "webhook_commands": "interrupt", "webhook_instances": "w-*"}
        with daemon_for(home, mode="auto", detect=HASTY, handlers=hook) as client:
            results = {}
            for name in (*replies, "other"):
                agents.enter_context(hanging(name))
            for name in (*replies, "other"):
                found = incident_of(client, name, lambda i: i["decisions"][0]["result"])
                results[name] = found["decisions"][0]["result"]

    assert "has no handler" in results.pop("other")
    assert results == {
        "w-busy": "the webhook did it: cancelled",
        "w-terse": "the webhook did it",
        "w-unable": "the webhook failed: no  such task",
        "w-moved": "the webhook failed: status 307",
    }
    verifier = Webhook((home.path / "webhook-secret").read_text())
    commands = [verifier.verify(body, headers) for _, headers, body in requests]
    first, again = (command for command in commands if command["instance"] == "w-busy")
    assert first == again
    assert (first["version"], first["kind"]) == (1, "interrupt")
    assert {path for path, _, _ in requests} == {"/hook?team=a"}


def test_a_handlers_answer_is_redacted_before_a_notice_can_quote_it():
    assert answered("it", False, "token=hunter2").result == "it failed: token=[redacted]"


def test_handlers_start_once_and_say_so_when_they_are_closed():
    with fleetward.Handlers("agent", message=done).start() as handlers:
        pass
    with pytest.raises(fleetward.FleetwardError, match="are closed"):
        handlers.start()
