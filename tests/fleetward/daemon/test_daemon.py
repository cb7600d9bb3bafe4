import os
import signal
import socket
import stat
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import EXAMPLE_RUN, Clock, otlp, wait_until
from tests.support.daemon import ANY_PORTS, fleetward, fleetward_json, in_process, refusal, rows, up
from tests.support.scenario import START
from tests.support.servers import free_ports

pytestmark = pytest.mark.integration

STATUS_KEYS = {"state", "activity", "score", "busy_ratio", "tool_calls", "tool_failures"}
AGENT = [sys.executable, "-m", "fleetward.demo.agent", "Some task", "--pace", "0.3", "--fault"]


def test_without_tmux_it_says_so_and_serves_otlp(home):
    with up(home, "--no-dashboard", env=os.environ | {"PATH": "/nowhere"}) as (process, client):
        assert otlp.send(client.port, "/healthz", method="GET").status == 200
        for signal_name, media_type, body in otlp.recorded("claude"):
            path = f"/v1/{signal_name}"
            assert otlp.send(client.port, path, body, Content_Type=media_type).status == 200
        wait_until(lambda: client.status()[0]["activity"] == "at_prompt")
        [row] = fleetward_json("status")
        assert row.keys() >= STATUS_KEYS
        assert (row["tool_calls"], row["tool_failures"], row["output_tokens"]) == (4, 3, 240)
        process.terminate()
        assert "tmux is not installed" in process.stdout.read()
        assert process.wait() == 0
    assert stat.S_IMODE(home.path.stat().st_mode) == 0o700


def test_what_was_acknowledged_survives_a_kill_and_no_child_does(home):
    [port] = free_ports(1)
    with up(home, "--no-tmux", "--dashboard-port", port) as (process, client):
        socket.create_connection(("127.0.0.1", port)).close()  # which starts the dashboard
        children = wait_until(psutil.Process(process.pid).children)
        assert otlp.send(client.port, "/v1/traces", otlp.traces(otlp.tool_span())).status == 200
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children))
    assert fleetward_json("query", "SELECT count(*) AS n FROM spans") == [{"n": 1}]
    with up(home, "--no-tmux", "--no-dashboard") as (_, client):
        assert client.status()[0]["tool_calls"] == 1


def test_a_second_daemon_on_one_home_is_refused(home):
    with in_process(home, time.time) as (_, client):
        assert "up already" in refusal("up", *ANY_PORTS, "--no-tmux", "--no-dashboard")
        assert client.about()["problems"] == []


@pytest.mark.parametrize("flag", ["--port", "--grpc-port", "--dashboard-port"])
def test_a_port_in_use_is_named_with_its_flag(flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = refusal("up", *ANY_PORTS, "--dashboard-port", "0", "--no-tmux", flag, port)
    assert f"port {port}" in line
    assert flag in line


def test_the_api_needs_the_token_and_every_route_a_local_caller(home):
    with in_process(home, time.time) as (daemon, _):

        def status(path, **headers):
            return otlp.send(daemon.port, path, method="GET", **headers).status

        token = {"Authorization": f"Bearer {home.token()}"}
        assert status("/api/v1/status", **token) == 200
        assert status("/api/v1/status") == status("/api/v1/kpis", Authorization="Bearer é") == 401
        assert status("/api/v1/status", Host="rebound.example", **token) == 403
        assert status("/healthz", Origin="http://localhost.example") == 403
        assert otlp.send(daemon.port, "/v1/logs", b"{}", Origin="null").status == 403


def test_import_goes_through_a_running_daemon_and_opens_no_incident(home):
    with in_process(home, time.time) as (daemon, client):
        assert fleetward("import", EXAMPLE_RUN).returncode == 0
        otlp.send(daemon.port, "/v1/traces", otlp.traces(otlp.tool_span()))
        wait_until(lambda: client.status()[0]["score"])  # a tick has passed
        assert (len(client.status(everything=True)), client.incidents()) == (2, [])
        assert "1 incident; 1 new" in fleetward("import", "--detect", EXAMPLE_RUN).stdout
        assert [(row["imported"], row["decisions"]) for row in client.incidents()] == [(True, [])]


def test_a_stopped_daemon_leaves_no_stale_state_on_show(home):
    with in_process(home, Clock(round(time.time()) - 600)) as (daemon, client):
        otlp.send(daemon.port, "/v1/traces", otlp.traces(otlp.tool_span()))
        wait_until(lambda: client.status()[0]["state"] == "active")
    [row] = fleetward_json("status")
    assert (row["state"], row["score"], row["tool_calls"]) == ("unknown", None, 1)


def test_a_hang_in_telemetry_alone_is_escalated_on_the_daemons_clock(home):
    clock, last_tick = Clock(START), "SELECT epoch(max(ended_at)) AS last FROM states"
    with in_process(home, clock, tick_s=0.1) as (daemon, client):
        otlp.send(daemon.port, "/v1/traces", otlp.traces(otlp.tool_span()))
        wait_until(lambda: client.status()[0]["score"])
        while not client.incidents():
            clock.now += 14
            assert clock.now < START + 400
            wait_until(lambda: rows(client, last_tick) == [{"last": clock.now}])
        [incident] = client.incidents()
    assert incident["kind"] == "stuck"
    assert [decision["action"] for decision in incident["decisions"]] == ["interrupt", "escalate"]


def test_a_person_approves_one_proposal_and_rejects_another(home, tmux):
    def incident_of(name):
        return next((row for row in client.incidents() if row["instance"] == name), None)

    def screen(name):
        return tmux.run(["capture-pane", "-p", "-S", "-", "-t", name])

    home.create()
    home.config.write_text("tick_s = 0.5\npane_poll_s = 0.5\n")
    with up(home, "--no-dashboard", "--tmux-socket", tmux.socket) as (process, client):
        for name, options in (("yes", []), ("no", []), ("quiet", ["--mode", "observe"])):
            started = fleetward("run", "--name", name, *options, "--", *AGENT, "loop")
            assert f"attach -t {name}" in started.stdout
        yes, no, _ = (wait_until(lambda n=n: incident_of(n)) for n in ("yes", "no", "quiet"))
        assert "[fleetward]" not in screen("yes")
        assert fleetward("reject", no["id"]).returncode == 0
        assert fleetward("approve", yes["id"]).returncode == 0
        wait_until(lambda: incident_of("yes")["resolved_at"])
        wait_until(lambda: incident_of("yes")["decisions"][0]["status"] == "confirmed")
        assert fleetward("review", yes["id"], "right").returncode == 0

        listing = fleetward("incidents").stdout
        for course in (
            "interrupt confirmed, resolved",
            "rejected, open",
            "observed (mode), escalated",
        ):
            assert course in listing
        assert fleetward("ack", no["id"]).returncode == 0
        assert "no proposal waiting" in refusal("approve", no["id"])
        assert "[fleetward]" not in screen("no") + screen("quiet")
        process.terminate()
        assert f"fleetward approve {yes['id']}" in process.stdout.read()
    assert fleetward_json("kpis")[2]["basis"] == "1 reviewed"


def test_a_person_pauses_the_fleet_and_changes_its_mode(home, cli):
    with in_process(home, time.time) as (daemon, client):
        otlp.send(daemon.port, "/v1/traces", otlp.traces(otlp.tool_span(conversation="api")))
        [row] = wait_until(client.status)
        assert cli("pause")[:2] == (0, "Paused.\n")
        assert "still paused" in cli("resume", row["instance"])[1]
        status, _, [line] = cli("mode", "auto", "nobody")
        assert status == 1 and "no instance 'nobody'" in line
        assert cli("mode", "observe")[0] == 0
        assert (client.about()["mode"], client.about()["paused"]) == ("observe", ["(fleet)"])


@pytest.mark.usefixtures("tmux")
def test_the_demo_mends_a_hang_and_a_loop_and_leaves_the_rest_alone(tmp_path):
    def left_running():
        environments = (each.info["environ"] or {} for each in psutil.process_iter(["environ"]))
        return any(each.get("DEMO_OF_TEST") == str(tmp_path) for each in environments)

    marked = os.environ | {"DEMO_OF_TEST": str(tmp_path)}
    result = fleetward("demo", "--once", "--no-dashboard", env=marked)
    assert (result.returncode, result.stderr) == (0, "")
    told = [line.split(maxsplit=2)[2] for line in result.stdout.splitlines() if "  #" in line]
    for start in ("billing stuck", "billing resolved", "search loop", "search resolved"):
        assert any(line.startswith(start) for line in told)
    assert not any(line.startswith(("api", "docs", "deploy interrupt")) for line in told)
    assert "stuck_in_pane_s = 20 (default 100)" in result.stdout
    wait_until(lambda: not left_running())


def test_the_daemon_loads_no_library_that_only_training_or_the_dashboard_needs():
    program = "import sys, fleetward.daemon.wiring; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"sklearn", "scipy", "streamlit", "altair"} & set(loaded)
