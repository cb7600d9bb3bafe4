"""What each command and route says while a real daemon is failing."""

import json
import resource
import signal
import threading
import time

import duckdb
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from fleetward.daemon.dashboard import Dashboard
from fleetward.daemon.ports import free_port, listen
from fleetward_core.home import Home
from fleetward_core.http_client import HttpClient
from fleetward_core.settings import Settings
from fleetward_store.database import Database
from fleetward_supervisor.loop import Supervisor
from tests.support import Clock, otlp, wait_until
from tests.support.daemon import in_process, rows, up
from tests.support.intake import receiving
from tests.support.scenario import START


def get(daemon, path):
    response = otlp.send(daemon.port, path, method="GET")
    return response.status, response.content.decode()


def metrics(daemon):
    return {
        (sample.name.removeprefix("fleetward_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(get(daemon, "/metrics")[1])
        for sample in family.samples
    }


def send(daemon, *names):
    spans = [otlp.tool_span(conversation=name) for name in names]
    return otlp.send(daemon.port, "/v1/traces", otlp.traces(*spans)).status


@pytest.mark.integration
def test_a_failing_store_shows_everywhere_and_a_pause_holds(home, cli, monkeypatch, caplog):
    def fail(_):
        raise duckdb.IOException("cannot write /private/place")

    clock = Clock(START)
    with in_process(home, clock, tick_s=0.1) as (daemon, client):
        assert send(daemon, "api") == 200
        with monkeypatch.context() as patch:
            patch.setattr(Database, "cursor", fail)
            assert send(daemon, "web", "db") == 503
            status, said, [warning] = cli("pause", "api")
            assert (status, said, "not saved" in warning) == (0, "Paused.\n", True)
            assert client.about()["paused"] == ["api"]

            status, _, errors = cli("status", "--check")
            assert (status, "telemetry cannot be stored" in str(errors)) == (4, True)
            assert "PROBLEM telemetry cannot be stored" in cli("doctor")[1]
            status, text = get(daemon, "/healthz")
            assert (status, "store" in text, "private" in text) == (503, True, False)
            figures = metrics(daemon)
            assert (figures["part_failing", "store"], figures["store_readable",]) == (1, 0)
            assert figures["records_accepted_total", "spans"] == 1
            assert figures["records_refused_total", "spans"] == 2
            assert figures["queue_depth", "writer"] == 0

            for _ in range(4):
                clock.now += 15
                wait_until(lambda: json.loads(home.gaps.read_text())["alive_at"] == clock.now)
            wait_until(lambda: "fleetward is FAILING" in caplog.text)
        wait_until(lambda: get(daemon, "/healthz")[0] == 200)
        assert rows(client, "FROM schema_version ORDER BY 1") == [{"version": 1}, {"version": 2}]
        assert rows(client, "SELECT instance FROM steers WHERE paused") == [{"instance": "api"}]
        report = cli("report")[1]
        assert "telemetry cannot be stored" in report
        assert "Nothing." not in report


@pytest.mark.integration
def test_a_stuck_loop_and_a_busy_store_hold_up_no_notice_and_no_pause(
    home, cli, monkeypatch, caplog
):
    clock, freed, stuck = Clock(START), threading.Event(), threading.Event()
    transaction = Database.transaction

    def tick(_):
        stuck.set()
        freed.wait()

    with in_process(home, clock, tick_s=0.1) as (_, client):
        monkeypatch.setattr(Supervisor, "tick", tick)
        try:
            wait_until(stuck.is_set)
            monkeypatch.setattr(Database, "transaction", lambda d: freed.wait() and transaction(d))
            for _ in range(4):
                clock.now += 15
                wait_until(lambda: json.loads(home.gaps.read_text())["alive_at"] == clock.now)
            wait_until(lambda: "FAILING since" in caplog.text)
            assert cli("status", "--line", "--check")[0] == 4
            status, _, [warning] = cli("pause")
            assert (status, "the store is busy" in warning) == (0, True)
            assert client.about()["paused"]
        finally:
            freed.set()


@pytest.mark.integration
def test_the_writer_says_that_it_fails_for_as_long_as_the_disk_is_full(home, monkeypatch):
    def is_still_failing_after_probes():
        failed_at = {writer._failed_at}
        wait_until(lambda: failed_at.add(writer._failed_at) or len(failed_at) > 2, limit_s=20)
        return bool(writer.problems())

    monkeypatch.setattr("fleetward_store.writer._PROBE_AFTER_S", 0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with receiving(home) as served:
        writer = served.writer
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
        try:
            assert send(served, "api") == 503
            assert is_still_failing_after_probes()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        wait_until(lambda: not writer.problems())


@pytest.mark.integration
def test_instances_past_the_limit_are_a_problem_until_they_are_supervised(home, cli):
    clock = Clock(START)
    with in_process(home, clock, receive={"max_instances": 1}) as (daemon, client):
        send(daemon, "one", "two", "three")
        status, _, errors = cli("status", "--check")
        assert (status, "2 instances past the limit of 1" in str(errors)) == (4, True)
        clock.now += daemon.settings.detect.forget_s + 1
        wait_until(lambda: not client.about()["problems"])

        otlp.send(daemon.port, "/v1/traces", otlp.traces(otlp.tool_span() | {"traceId": ""}))
        otlp.send(daemon.port, "/v1/traces", b"{")
        figures = metrics(daemon)
        assert figures["records_dropped_total", "invalid"] == 1
        assert figures["requests_refused_total", "invalid"] == 1


@pytest.mark.integration
def test_a_forwarder_that_fails_is_a_problem_until_it_delivers(home):
    port = free_port(0, "--port")
    onward = {"forward_to": f"http://127.0.0.1:{port}"}
    with in_process(home, time.time, receive=onward) as (daemon, client):
        assert send(daemon, "api") == send(daemon, "web") == 200
        assert "not being forwarded" in wait_until(lambda: client.about()["problems"])[0]
        assert metrics(daemon)["queue_depth", "forwarder"] == 1
        with receiving(Home(home.path.with_name("other")), Settings(port=port, grpc_port=0)):
            wait_until(lambda: not client.about()["problems"])


@pytest.mark.integration
def test_no_command_waits_for_a_suspended_daemon(home, cli):
    with up(home, "--no-tmux", "--no-dashboard") as (process, _):
        process.send_signal(signal.SIGSTOP)
        try:
            status, _, [error] = cli("status", "--check")
            assert (status, "suspended" in error) == (4, True)
            assert cli("status", "--line", "--check")[:2] == (4, "fleetward: not watching\n")
            assert "PROBLEM the daemon is suspended" in cli("doctor")[1]
            assert "suspended" in cli("report")[2][0]
        finally:
            process.kill()
    assert "killed" in json.loads(cli("report", "--json")[1])["gaps"][-1]["cause"]


@pytest.mark.parametrize("flags", [["--check"], ["--check", "--json"]])
def test_check_exits_with_4_when_the_store_cannot_be_opened(home, cli, flags):
    home.create()
    home.database.write_text("not a database")
    assert cli("status", *flags)[0] == 4


@pytest.mark.integration
def test_the_dashboard_runs_only_when_visited_and_is_a_problem_while_dead(home, monkeypatch):
    def children():
        return [c for c in psutil.Process().children() if c.create_time() >= began - 1]

    def visit():
        return HttpClient(dashboard.link_base, 60).request("GET", "/").status

    began = time.time()
    with listen(0, "--dashboard-port") as listener, Dashboard(home, listener) as dashboard:
        assert children() == []
        assert visit() == 200
        [first] = children()
        monkeypatch.setattr("fleetward.daemon.dashboard._IDLE_S", 4)
        first.kill()
        assert "ended with status -9" in wait_until(dashboard.problems)[0]
        wait_until(lambda: not dashboard.problems())
        [second] = children()
        wait_until(lambda: not second.is_running())
        assert (visit(), dashboard.problems()) == (200, [])
        [third] = children()
    assert not third.is_running()
