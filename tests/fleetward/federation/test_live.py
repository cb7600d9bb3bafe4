"""A parent behind TLS, two children and Redis, as real processes. Each is killed in turn."""

import json
import ssl
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from http.client import HTTPSConnection

import pytest

import fleetward
from fleetward.federation import protocol
from fleetward.federation.backlog import Backlog
from fleetward.federation.uplink import Uplink
from fleetward_core.client import LOOPBACK, DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_core.tokens import host_token, instance_token
from fleetward_store.database import Database
from fleetward_store.journal import Journal
from fleetward_supervisor.overrides import Overrides
from tests import support
from tests.fleetward.federation.test_cross_host import snapshot
from tests.support import otlp
from tests.support.daemon import rows
from tests.support.servers import certificate, free_ports, process, redis_server

SETTINGS = """
tick_s = 1
tmux = false
dashboard = false
grpc_port = 0
detect.deadlock_s = 1
act.keep_awake = false
"""

# Each look costs a daemon a query, and three of them share the cores with the other tests.
wait_until = partial(support.wait_until, limit_s=120, every_s=0.25)


def section(name, values):
    return "".join(f'{name}.{key} = "{value}"\n' for key, value in values.items())


class Daemon:
    def __init__(self, folder, port, settings, cli, **variables):
        self.home, self._cli, self._running = Home(folder), cli, ExitStack()
        self._variables = variables | {"FLEETWARD_HOME": str(folder), "POLARS_MAX_THREADS": "1"}
        self.home.create()
        self.home.config.write_text(f"port = {port}\n{SETTINGS}{settings}")
        self.client = DaemonClient(port, self.home.token())

    def start(self):
        up = process(self.home.path, sys.executable, "-m", "fleetward", "up", **self._variables)
        self._running.enter_context(up)

    def wait(self):
        wait_until(self.home.daemon)
        return self.client.about()

    def kill(self):
        self._running.close()

    def log(self):
        return (self.home.path / "servers.log").read_text()

    def says(self, *arguments):
        """All that a command prints on this host."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("FLEETWARD_HOME", str(self.home.path))
            _, printed, errors = self._cli(*arguments)
        return printed + "\n".join(errors)

    def metrics(self):
        return otlp.send(self.client.port, "/metrics", method="GET").content.decode()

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
    def __init__(self, folder, cli):
        hub, east, west, self._redis_port = free_ports(4)
        self._folder, self._cli, self._redis = folder, cli, ExitStack()
        # Bound to an address of its own, so that the children use the listener for other machines.
        receive = {"host": "127.0.0.2"} | certificate(folder, "127.0.0.2")
        self.parent = Daemon(folder / "hub", hub, section("receive", receive), cli)
        self.url, self.certificate = f"https://127.0.0.2:{hub}", str(receive["tls_cert"])
        self.east, self.west = self._child("east", east), self._child("west", west)
        self.daemons = (self.parent, self.east, self.west)

    def federation(self, name):
        token = self.parent.says("hosts", "token", name).strip()
        return {"parent": self.url, "name": name, "token": token}

    def _child(self, name, port):
        hosts = self.federation(name) | {"redis": f"redis://{LOOPBACK}:{self._redis_port}"}
        trust = {"SSL_CERT_FILE": self.certificate}
        return Daemon(self._folder / name, port, section("hosts", hosts), self._cli, **trust)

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


@pytest.fixture
def fleet(tmp_path, cli):
    if sys.platform != "linux":
        pytest.skip("only Linux has a second loopback address")
    with ExitStack() as stack:
        made = Fleet(tmp_path, cli)
        stack.callback(made.kill_redis)
        made.start_redis()
        for daemon in made.daemons:
            stack.callback(daemon.kill)
            daemon.start()
        for daemon in made.daemons:
            daemon.wait()
        yield made


@pytest.mark.integration
def test_a_parent_two_children_and_redis_with_each_killed_in_turn(fleet):
    for act in (
        a_cross_host_deadlock_is_approved_on_the_parent_and_resolved_on_a_child,
        a_request_to_the_parent_meets_the_childs_guards,
        a_pause_on_the_parent_holds_every_host,
        without_redis_actions_wait,
        deaths_on_two_hosts_are_one_outage,
        only_a_hosts_own_token_is_accepted,
        without_the_parent_nothing_is_lost_and_a_silent_child_is_an_incident,
        a_child_that_is_gone_for_good_is_forgotten,
    ):
        act(fleet)


def a_cross_host_deadlock_is_approved_on_the_parent_and_resolved_on_a_child(fleet):
    parent = fleet.parent
    with fleet.ring("ann", "bob") as (to_ann, to_bob):
        wait_until(lambda: parent.steps("ann@east", "deadlock") == ["coordinate proposed approval"])
        incident = parent.incident("ann@east", "deadlock")
        assert "ann on east -> bob on west -> ann on east" in incident["evidence"]
        assert fleet.west.client.incidents() == []
        wait_until(lambda: f"fleetward approve {incident['id']}" in parent.log())
        shown = {row["instance"]: (row["host"], row["state"]) for row in parent.client.status()}
        assert (shown["ann@east"], shown["bob@west"][0]) == (("east", "deadlocked"), "west")
        check_what_is_shown_of_the_ring(parent.client, incident)

        parent.says("pause", "ann@east")
        assert "still paused for ann@east" in parent.says("resume")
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


def check_what_is_shown_of_the_ring(client, incident):
    assert client.view("pulse")["host"] == ["east", "west"]
    west = client.view("fleet", host="west")
    assert (len(west["instances"]), west["spending"]["is_of_this_host_alone"]) == (1, True)
    instance = client.view("instance", subject="ann@east")
    assert (len(instance["incidents"]), instance["is_elsewhere"]) == (1, True)
    scenario = client.view("incident", subject=incident["id"])
    assert scenario["is_elsewhere"] and scenario["is_of_an_instance"]
    network = client.view("network")
    assert {tuple(wait.values()) for wait in network["waits"]} == {
        ("ann@east", "bob@west", True),
        ("bob@west", "ann@east", True),
    }
    for listed in (network["load"], json.loads(client.request("POST", "topology"))):
        assert {row["instance"] for row in listed} == {"ann@east", "bob@west"}


def a_request_to_the_parent_meets_the_childs_guards(fleet):
    parent = fleet.parent
    with fleet.west.agent("fay") as (fay, commands), fay.turn("work"):
        with fay.tool("ls"):
            pass
        wait_until(lambda: any(row["tool_calls"] for row in parent.client.status()))
        assert "fleetward_tool_calls_total 0" in parent.metrics()  # it is the child's to count
        asked = {"action": "terminate", "instance": "fay@west", "text": "done", "by": "a test"}
        number = json.loads(parent.client.request("POST", "requests", json.dumps(asked).encode()))
        assert parent.client.incident(number)["instance"] == "fay@west"
        wait_until(lambda: parent.steps("fay@west", "request") == ["terminate blocked no_handler"])
        assert commands == []


def a_pause_on_the_parent_holds_every_host(fleet):
    def wait_for_both(paused):
        wait_until(lambda: all(c.client.about()["paused"] == paused for c in fleet.daemons[1:]))

    fleet.parent.says("pause")
    wait_for_both(["(parent)"])
    assert "the parent has paused every host" in fleet.east.says("resume")
    wait_until(lambda: "paused" in fleet.east.says("status", "--line"))
    assert "fleetward_paused 1" in fleet.east.metrics()
    check_a_child_that_cannot_report(fleet)
    assert fleet.parent.says("resume") == "Resumed.\n"
    wait_for_both([])


def check_a_child_that_cannot_report(fleet):
    """One that does not trust the parent hears nothing. One that is too new is held as well."""

    def one_round():
        settings = Settings(hosts=fleet.federation("north"))
        with Database(None) as database:
            backlog = Backlog(database, fleet.parent.home.path / "north.json", "")
            overrides = Overrides(journal := Journal(database), settings)
            uplink = Uplink(
                settings, backlog, lambda: snapshot(1), journal, overrides, None, time.time
            )
            uplink.sync()
        return uplink.warning, overrides.paused()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(protocol, "_EVENT", "fleetward.host.report.v2")
        warning, paused = one_round()
        assert ("set SSL_CERT_FILE" in warning, paused) == (True, [])
        patch.setenv("SSL_CERT_FILE", fleet.certificate)
        warning, paused = one_round()
        assert ("upgrade it first" in warning, paused) == (True, ["(parent)"])


def without_redis_actions_wait(fleet):
    fleet.kill_redis()
    fleet.east.says("mode", "auto")
    assert "other hosts keep their own" in fleet.parent.says("mode", "approve")
    with fleet.ring("cat", "dan") as (to_cat, _):
        wait_until(lambda: fleet.east.steps("cat", "deadlock") == ["coordinate held redis_away"])
        assert "Redis cannot be used" in fleet.east.says("status")
        assert to_cat == []
        fleet.start_redis()
        wait_until(lambda: to_cat)
    wait_until(lambda: fleet.parent.client.view("pulse")["host_modes"]["east"] == "auto")


def deaths_on_two_hosts_are_one_outage(fleet):
    with pytest.raises(ZeroDivisionError), ExitStack() as stack:
        for host in (fleet.east, fleet.parent):
            for name in ("one", "two"):
                stack.enter_context(host.agent(name))
        raise ZeroDivisionError
    outage = wait_until(lambda: fleet.parent.incident("(all hosts)", "outage"))
    assert "on 2 hosts" in outage["evidence"]


def only_a_hosts_own_token_is_accepted(fleet):
    def status(token, path="/hosts/v1/logs", host="east", body=b""):
        trust = ssl.create_default_context(cafile=fleet.certificate)
        connection = HTTPSConnection(fleet.url.removeprefix("https://"), context=trust)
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


def without_the_parent_nothing_is_lost_and_a_silent_child_is_an_incident(fleet):
    parent, west = fleet.parent, fleet.west
    parent.kill()
    with west.agent("eve") as (eve, _), eve.turn("work"):
        eve.checkpoint("blocked", "Which branch?")
        wait_until(lambda: west.steps("eve", "needs_input") == ["escalate sent"])
        wait_until(lambda: "not getting reports" in west.says("status"))
        west.kill()  # so that only its disk has it
        # Only from here on, as a busy machine can hold up a living child for as long.
        parent.home.config.write_text(parent.home.config.read_text() + "hosts.silent_s = 3")
        parent.start()
        parent.wait()
        silence = wait_until(lambda: parent.incident("host:west", "silent_host"))
        assert silence["decisions"][0]["action"] == "escalate"
        listed = json.loads(parent.says("hosts", "list", "--json"))[1]
        assert (listed["host"], listed["is_silent"]) == ("west", True)
        assert listed["kpis"][0]["name"] == "mttd"
        west.start()
        west.wait()
        wait_until(lambda: "eve@west NEEDS YOU (needs_input)" in parent.log())
    wait_until(lambda: parent.client.incident(silence["id"])["outcome"] == "resolved")
    count = "SELECT count(*) AS n FROM states WHERE instance = '{}'"
    wait_until(
        lambda: (
            rows(parent.client, count.format("eve@west")) == rows(west.client, count.format("eve"))
        )
    )
    assert parent.log().count("eve@west NEEDS YOU") == 1
    assert sum(i["instance"] == "ann@east" for i in parent.client.incidents()) == 1


def a_child_that_is_gone_for_good_is_forgotten(fleet):
    def is_forgotten():  # its last report may still be on its way
        fleet.parent.says("hosts", "forget", "east")
        listed = fleet.parent.says("hosts", "list").splitlines()
        return [line.split()[0] for line in listed] == ["Host", "west"]

    fleet.east.kill()
    wait_until(is_forgotten)
