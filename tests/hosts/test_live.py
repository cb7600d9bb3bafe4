"""A parent, two children and Redis, as real processes. Each is killed in turn."""

import json
import os
import sys
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection

import pytest

import fleetward
from fleetward_core.client import LOOPBACK, DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.tokens import host_token, instance_token
from tests.support import wait_until
from tests.support.daemon import fleetward as command
from tests.support.daemon import rows
from tests.support.servers import free_ports, process, redis_server

SETTINGS = """
tick_s = 0.5
tmux = false
dashboard = false
grpc_port = 0
detect.deadlock_s = 2
act.keep_awake = false
"""


class Daemon:
    def __init__(self, folder, port, settings):
        self.home, self._port, self._running = Home(folder), port, ExitStack()
        self.home.create()
        self.home.config.write_text(f"port = {port}\n{SETTINGS}{settings}")
        self.client = DaemonClient(port, self.home.token())

    def start(self):
        folder = self.home.path
        up = process(folder, sys.executable, "-m", "fleetward", "up", FLEETWARD_HOME=str(folder))
        self._running.enter_context(up)

    def wait(self):
        wait_until(self.home.daemon, 120)
        return self.client.about()

    def kill(self):
        self._running.close()

    def log(self):
        return (self.home.path / "servers.log").read_text()

    def incident(self, instance, kind):
        found = (
            i for i in self.client.incidents() if (i["instance"], i["kind"]) == (instance, kind)
        )
        return next(found, None)

    def steps(self, instance, kind):
        decisions = (self.incident(instance, kind) or {}).get("decisions", [])
        # A step expires, and is drafted again, if the parent's word is late.
        decisions = [each for each in decisions if each["status"] != "expired"]
        return [" ".join(filter(None, (d["action"], d["status"], d["guard"]))) for d in decisions]

    @contextmanager
    def agent(self, name):
        """Yields it, and the commands that it gets."""
        commands = []
        with ExitStack() as stack:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("FLEETWARD_HOME", str(self.home.path))
                stack.enter_context(fleetward.Handlers(name, interrupt=commands.append))
                agent = stack.enter_context(fleetward.Instance(name))
            yield agent, commands


class Fleet:
    def __init__(self, folder):
        hub, east, west, self._redis_port = free_ports(4)
        self._folder, self._redis = folder, ExitStack()
        # Bound to an address of its own, so that the children come by the door for other machines.
        self.parent = Daemon(folder / "hub", hub, 'receive.host = "127.0.0.2"')
        self.url = f"http://127.0.0.2:{hub}"
        self.east, self.west = self._child("east", east), self._child("west", west)
        self.daemons = (self.parent, self.east, self.west)

    def _child(self, name, port):
        hosts = {
            "parent": self.url,
            "name": name,
            "token": host_token(self.parent.home.token(), name),
            "redis": f"redis://{LOOPBACK}:{self._redis_port}",
        }
        settings = "".join(f'hosts.{key} = "{value}"\n' for key, value in hosts.items())
        return Daemon(self._folder / name, port, settings)

    def start_redis(self):
        self._redis.enter_context(redis_server(self._folder, self._redis_port))

    def kill_redis(self):
        self._redis.close()

    def at_work(self):
        return {r["instance"] for r in self.parent.client.status() if r["activity"] == "working"}

    @contextmanager
    def ring(self, one, other):
        """Yields the commands of each, and ends with new work."""
        with self.east.agent(one) as (a, to_a), self.west.agent(other) as (b, to_b):
            with a.turn("ask"), b.turn("ask"):
                # The hold is so short here that a peer's late first report would be a fault.
                wait_until(lambda: {f"{one}@east", f"{other}@west"} <= self.at_work())
                with a.waiting_for(other), b.waiting_for(one):
                    yield to_a, to_b
                a.checkpoint("progress", "it goes on")
            a.flush()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("only Linux has a second loopback address")
    with ExitStack() as stack:
        made = Fleet(tmp_path_factory.mktemp("hosts"))
        stack.callback(made.kill_redis)
        made.start_redis()
        for daemon in made.daemons:
            stack.callback(daemon.kill)
            daemon.start()
        for daemon in made.daemons:
            daemon.wait()
        yield made


def test_a_parent_two_children_and_redis_with_each_killed_in_turn(fleet):
    for act in (
        a_deadlock_across_hosts_is_approved_above_and_undone_below,
        a_request_above_meets_the_guards_below,
        a_pause_above_holds_every_host,
        without_redis_actions_wait,
        without_the_parent_nothing_is_lost,
        a_silent_child_is_an_incident,
        deaths_on_two_hosts_are_one_outage,
        only_a_hosts_own_token_opens_its_door,
    ):
        act(fleet)


def a_deadlock_across_hosts_is_approved_above_and_undone_below(fleet):
    parent = fleet.parent
    with fleet.ring("ann", "bob") as (to_ann, to_bob):
        wait_until(lambda: parent.steps("ann@east", "deadlock") == ["coordinate proposed approval"])
        incident = parent.incident("ann@east", "deadlock")
        assert "ann on east -> bob on west -> ann on east" in incident["evidence"]
        assert fleet.west.client.incidents() == []
        wait_until(lambda: f"fleetward approve {incident['id']}" in parent.log())
        shown = {row["instance"]: (row["host"], row["state"]) for row in parent.client.status()}
        assert (shown["ann@east"], shown["bob@west"][0]) == (("east", "deadlocked"), "west")
        assert parent.client.view("pulse")["host"] == ["east", "west"]
        assert len(parent.client.view("fleet", host="west")["instances"]) == 1
        assert parent.client.view("instance", subject="ann@east")["incidents"]
        assert parent.client.view("incident", subject=incident["id"])["incident"]

        parent.client.steer("ann@east", paused=True)
        assert parent.client.about()["paused"] == ["ann@east"]
        wait_until(lambda: parent.steps("ann@east", "deadlock") == ["coordinate held paused"])
        with pytest.raises(FleetwardError, match=r"on east, .* has no proposal waiting"):
            parent.client.answer(incident["id"], "approve")
        parent.client.steer("ann@east", paused=False)
        wait_until(lambda: parent.steps("ann@east", "deadlock") == ["coordinate proposed approval"])
        assert to_ann == []
        parent.client.answer(incident["id"], "approve")
        wait_until(lambda: parent.steps("ann@east", "deadlock") == ["coordinate confirmed"])
        assert ([command.peer for command in to_ann], to_bob) == (["bob"], [])
    wait_until(lambda: parent.incident("ann@east", "deadlock")["outcome"] == "resolved")
    parent.client.answer(incident["id"], "right")
    assert parent.incident("ann@east", "deadlock")["verdict"] == "right"
    assert next(row for row in parent.client.kpis() if row["name"] == "mttr")["samples"] == 1


def a_request_above_meets_the_guards_below(fleet):
    parent = fleet.parent
    with fleet.west.agent("fay") as (fay, commands), fay.turn("work"):
        wait_until(lambda: "fay@west" in fleet.at_work())
        asked = {"action": "terminate", "instance": "fay@west", "text": "done", "by": "a test"}
        number = json.loads(parent.client.request("POST", "requests", json.dumps(asked).encode()))
        assert parent.client.incident(number)["instance"] == "fay@west"
        wait_until(lambda: parent.steps("fay@west", "request") == ["terminate blocked no_handler"])
        assert commands == []


def a_pause_above_holds_every_host(fleet):
    for paused in (True, False):
        fleet.parent.client.steer(None, paused=paused)
        for child in (fleet.east, fleet.west):
            wait_until(lambda: child.client.about()["paused"] == ["(parent)"] * paused)  # noqa: B023


def without_redis_actions_wait(fleet):
    fleet.kill_redis()
    fleet.east.client.steer(None, mode="auto")
    with fleet.ring("cat", "dan") as (to_cat, _):
        wait_until(lambda: fleet.east.steps("cat", "deadlock") == ["coordinate held redis_away"])
        assert "Redis" in fleet.east.client.about()["warnings"][0]
        assert to_cat == []
        fleet.start_redis()
        wait_until(lambda: to_cat)


def without_the_parent_nothing_is_lost(fleet):
    parent, west = fleet.parent, fleet.west
    parent.kill()
    with west.agent("eve") as (eve, _), eve.turn("work"):
        eve.checkpoint("blocked", "Which branch?")
        wait_until(lambda: west.steps("eve", "needs_input") == ["escalate sent"])
        assert "not getting reports" in west.client.about()["warnings"][0]
        west.kill()  # so that only its disk has it
        west.start()
        # Only from here on, as a busy machine can hold up a living child for as long.
        parent.home.config.write_text(parent.home.config.read_text() + "\nhosts.silent_s = 5")
        parent.start()
        west.wait(), parent.wait()
        wait_until(lambda: "eve@west NEEDS YOU (needs_input)" in parent.log())
    count = "SELECT count(*) AS n FROM states WHERE instance = '{}'"
    wait_until(
        lambda: (
            rows(parent.client, count.format("eve@west")) == rows(west.client, count.format("eve"))
        )
    )
    assert parent.log().count("eve@west NEEDS YOU") == 1
    assert sum(i["instance"] == "ann@east" for i in parent.client.incidents()) == 1


def a_silent_child_is_an_incident(fleet):
    parent, east = fleet.parent, fleet.east

    def silences():
        return [i for i in parent.client.incidents() if i["instance"] == "host:east"]

    def on_parent(*arguments):
        environment = os.environ | {"FLEETWARD_HOME": str(parent.home.path)}
        return command("hosts", *arguments, env=environment).stdout

    wait_until(lambda: all(each["outcome"] for each in silences()))
    east.kill()
    [silence] = wait_until(lambda: [each for each in silences() if not each["outcome"]])
    assert (silence["kind"], silence["decisions"][0]["action"]) == ("silent_host", "escalate")
    listed = json.loads(on_parent("list", "--json"))[0]
    assert (listed["host"], listed["is_silent"], listed["kpis"][0]["name"]) == (
        "east",
        True,
        "mttd",
    )
    east.start()
    wait_until(lambda: parent.client.incident(silence["id"])["outcome"] == "resolved")

    fleet.west.kill()
    assert "forgotten" in on_parent("forget", "west")
    assert [line.split()[0] for line in on_parent("list").splitlines()] == ["Host", "east"]
    assert on_parent("token", "east").strip() in east.home.config.read_text()


def deaths_on_two_hosts_are_one_outage(fleet):
    with pytest.raises(ZeroDivisionError), ExitStack() as stack:
        for host in (fleet.east, fleet.parent):
            for name in ("one", "two"):
                stack.enter_context(host.agent(name))
        raise ZeroDivisionError
    outage = wait_until(lambda: fleet.parent.incident("(all hosts)", "outage"))
    assert "on 2 hosts" in outage["evidence"]


def only_a_hosts_own_token_opens_its_door(fleet):
    def status(token, path="/hosts/v1/logs", host="east", body=b""):
        connection = HTTPConnection(fleet.url.removeprefix("http://"))
        headers = {"Authorization": f"Bearer {token}", "Fleetward-Host": host}
        connection.request("POST", path, body, headers)
        with connection.getresponse() as response:
            return response.status

    home = fleet.parent.home
    own = host_token(home.token(), "east")
    assert (status(own), status(own, body=b"\xff no protobuf")) == (200, 400)
    assert status(own, "/hosts/v1/orders", body=b"{") == 400
    others = (
        home.otlp_token(),
        host_token(home.token(), "west"),
        instance_token(home.token(), "east"),
    )
    assert {status(token) for token in others} == {401}
    assert {status(own, path) for path in ("/v1/logs", "/api/v1/steer")} == {401}
    assert status(host_token(home.token(), "../east"), host="../east") == 401
