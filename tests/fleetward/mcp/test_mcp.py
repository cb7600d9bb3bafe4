"""`fleetward mcp`, with the official client and a real daemon."""

import json
import shlex
import sys
import time

import pytest

from fleetward import Instance
from fleetward.mcp.caller import Caller
from fleetward.mcp.server import build_server
from fleetward_core.tokens import instance_token
from fleetward_core.vocabulary import Mode
from tests.support import EXAMPLE_RUN, wait_until
from tests.support.daemon import in_process, rows
from tests.support.launch import launch
from tests.support.mcp_client import mcp_tools, served
from tests.support.sdk import QUIET

IDENTITY = "OTEL_RESOURCE_ATTRIBUTES"
# Its first step never ends, so nothing scrolls off its screen however slow the machine is.
AGENT = [sys.executable, "-m", "fleetward.demo.agent", "--pace", "3600"]
REPORT_ORIGINS = "SELECT DISTINCT origin FROM events WHERE kind IN ('wait', 'status')"


def as_worker(home, name, token_of=None):
    token = instance_token(home.token(), token_of or name)
    return {IDENTITY: f"fleetward.instance={name},fleetward.binding={token}"}


def worker_tools(name=None):
    return served(build_server(Caller(name), supervises=False))


def test_a_worker_is_offered_no_supervisor_tools():
    with worker_tools("api") as api:
        listed = set(api.listed())
    assert {"report_status", "log_checkpoint", "wait_for_peer"} <= listed
    assert not {"send", "spawn", "terminate", "get_transcript"} & listed


def test_a_bad_report_is_refused_with_its_cause():
    with worker_tools("api") as api:
        assert "less than or equal to 100" in api.refusal("report_status", text="x", percent=101)
        assert "'blocked'" in api.refusal("log_checkpoint", status="done", text="x")
        assert "your own name" in api.refusal("wait_for_peer", peer="api")


@pytest.mark.integration
def test_reports_reach_the_work_log_even_if_made_before_the_daemon_starts(home, cli):
    with mcp_tools(**as_worker(home, "api")) as api:
        assert "held until" in api.call("log_checkpoint", status="started", text="Paging")
        with in_process(home, time.time, **QUIET) as (_, client):
            reply = api.call("report_status", text="[b]=1+1\x1b[2J", percent=40)
            assert reply == "Recorded for api."
            api.call("wait_for_peer", peer="db")
            entries = api.call("my_work_log")["entries"]
            assert [tuple(entry.values())[1:] for entry in entries] == [
                ("checkpoint", "started", None, None, "Paging"),
                ("status", None, 40, None, "[b]=1+1 [2J"),
                ("wait", None, None, "db", None),
            ]
            assert api.call("my_work_log", limit=1)["entries"] == entries[-1:]
            assert rows(client, REPORT_ORIGINS) == [{"origin": "bound"}]

    assert json.loads(cli("worklog", "api", "--json")[1]) == entries
    assert "40%" in (table := cli("worklog", "api")[1]) and "\x1b" not in table
    status, _, [line] = cli("worklog", "ui")
    assert status == 1 and "no instance 'ui'" in line


@pytest.mark.integration
def test_workers_that_wait_for_each_other_are_a_deadlock(home):
    with in_process(home, time.time, tick_s=1, detect={"deadlock_s": 0.1}) as (_, client):
        for name, peer in (("api", "db"), ("db", "api")):
            with worker_tools(name) as worker:
                worker.call("wait_for_peer", peer=peer)
        assert wait_until(client.incidents)[0]["kind"] == "deadlock"
        assert rows(client, REPORT_ORIGINS) == [{"origin": "bound"}]


@pytest.mark.integration
def test_a_worker_cannot_report_for_another(home, cli, monkeypatch):
    monkeypatch.setenv(IDENTITY, as_worker(home, "db", token_of="api")[IDENTITY])
    with in_process(home, time.time, **QUIET) as (_, client), worker_tools() as impostor:
        assert "not the token of 'db'" in impostor.refusal("report_status", text="x")
        assert rows(client, REPORT_ORIGINS) == []
    status, _, [line] = cli("mcp", "--instance", "api")
    assert status == 1 and "token is for 'db'" in line


@pytest.mark.integration
def test_a_server_finds_its_agent_though_the_client_passes_on_no_variables(home, tmux, tmp_path):
    # A process that passes for Claude Code, and starts the server as the client library does.
    (client_file := tmp_path / "claude").write_text(
        f"import os, sys, time; sys.path.insert(0, {str(EXAMPLE_RUN.parents[1])!r})\n"
        "from tests.support.mcp_client import connected\n"
        "names = filter(str.isidentifier, sys.argv[1:])\n"  # `launch` adds options
        "kept = {name: os.environ.get(name, '') for name in ('PYTHONPATH', *names)}\n"
        "with connected(sys.executable, ['-m', 'fleetward', 'mcp'], kept) as tools:\n"
        "    while True:\n"
        "        try: tools.call('report_status', text='here'); time.sleep(600)\n"
        "        except AssertionError: time.sleep(0.2)\n"
    )
    with in_process(home, time.time, tmux_socket=tmux.socket, tick_s=2, pane_poll_s=0.5) as (
        daemon,
        client,
    ):
        tmux.run(
            [
                "new-session",
                "-d",
                "-s",
                "found",
                shlex.join([sys.executable, str(client_file), "FLEETWARD_HOME"]),
            ]
        )
        launch(tmux, home, daemon.port, [sys.executable, str(client_file)], "named")
        query = "SELECT instance, origin FROM events WHERE kind = 'status' ORDER BY instance"
        wait_until(lambda: len(rows(client, query)) == 2)
        found, named = rows(client, query)
        assert found["instance"].startswith("found") and named["instance"] == "named"
        assert found["origin"] == named["origin"] == "bound"
        assert len(client.status()) == 2


def supervisor_tools():
    return served(build_server(Caller(), supervises=True))


def state_of(supervisor, name):
    states = supervisor.call("get_states", include_finished=True)["instances"]
    return next((row for row in states if row["instance"] == name), {})


def decision_for(supervisor, request):
    return supervisor.call("get_incident", id=request["id"])["decisions"][0]


@pytest.fixture
def fleet(home, tmux):
    """A supervisor's tools and a client, for a daemon whose agent `api` is at work in a pane."""
    settings = {"tmux_socket": tmux.socket, "tick_s": 0.5, "pane_poll_s": 0.5}
    settings |= {"act": {"cool_down_s": 0.1, "budget": 2}, "detect": {"stuck_in_pane_s": 1000}}
    with (
        in_process(home, time.time, **settings) as (daemon, client),
        supervisor_tools() as supervisor,
    ):
        launch(tmux, home, daemon.port, [*AGENT, "Use password=hunter2hunter2"], "api")
        wait_until(lambda: state_of(supervisor, "api").get("activity") == "working")
        yield supervisor, client


@pytest.mark.integration
def test_the_supervisor_flag_adds_tools_that_need_the_daemon():
    with mcp_tools("--supervisor") as supervisor:
        assert "start `fleetward up`" in supervisor.refusal("get_states")
        assert supervisor.listed()["get_transcript"].annotations.read_only_hint


@pytest.mark.integration
def test_a_supervisor_is_told_of_unknown_instances(home):
    with in_process(home, time.time, **QUIET), supervisor_tools() as supervisor:
        assert "no instance 'ui'" in supervisor.refusal("send", instance="ui", message="Hello")
        assert "which instance you are" in supervisor.refusal("report_status", text="x")


@pytest.mark.integration
def test_a_supervisor_sees_a_redacted_screen_and_acts_within_the_mode(fleet, tmux):
    supervisor, client = fleet
    assert "Use password=[redacted]" in supervisor.call("get_transcript", instance="api")["screen"]

    asked = supervisor.call("send", instance="api", message="!rm -r\nall; @x", interrupt=True)
    assert (asked["status"], asked["guard"]) == ("proposed", "approval")
    assert not rows(client, "FROM events WHERE kind = 'delivery'")
    client.answer(asked["id"], "approve")
    wait_until(lambda: decision_for(supervisor, asked)["status"] == "confirmed")
    assert "» [fleetward] From a supervisor: !rm -r all; @x" in "".join(tmux.history("=api:"))

    client.steer(None, mode=Mode.OBSERVE)
    assert supervisor.call("terminate", instance="api", reason="No")["status"] == "observed"
    assert_requests_close_and_are_not_faults(supervisor, client, asked)


@pytest.mark.integration
def test_a_supervisor_spawns_and_terminates_within_the_budget(fleet, tmux):
    supervisor, client = fleet
    client.steer(None, mode=Mode.AUTO)
    first = supervisor.call("send", instance="api", message="First", interrupt=True)
    assert first["status"] == "confirmed"

    spawned = supervisor.call("spawn", like="api", task="Write the tests")
    assert spawned["status"] == "confirmed"
    helper = spawned["result"].split()[0]
    assert "Write the tests" in "".join(tmux.history(f"={helper}:"))
    assert "Write the tests" not in "".join(tmux.history("=api:"))
    wait_until(lambda: state_of(supervisor, helper).get("activity") == "working")
    assert supervisor.call("spawn", like=helper, task="More")["guard"] == "no_helper"
    assert supervisor.call("terminate", instance=helper, reason="Done")["status"] == "confirmed"
    wait_until(lambda: state_of(supervisor, helper)["activity"] == "exited")

    third = supervisor.call("send", instance="api", message="Third")
    assert (decision_for(supervisor, third)["action"], third["guard"]) == ("intervene", "budget")
    assert_requests_close_and_are_not_faults(supervisor, client, first)


def assert_requests_close_and_are_not_faults(supervisor, client, request):
    assert {row["kind"] for row in client.incidents()} == {"request"}
    wait_until(lambda: supervisor.call("get_incidents") == {"incidents": []})
    assert {row["name"]: row["samples"] for row in client.kpis()}["mttd"] == 0
    assert "is over" in supervisor.refusal("escalate", id=request["id"], note="Look")


@pytest.mark.integration
def test_a_supervisor_sees_a_teams_topology_transcripts_and_work_logs(home):
    def placed():
        return {row["instance"]: row for row in supervisor.call("get_topology")["instances"]}

    with (
        in_process(home, time.time),
        supervisor_tools() as supervisor,
        Instance("lead"),
        Instance("coder", role="developer", parent="lead") as coder,
    ):
        with coder.tool("bash", {"command": "make"}) as call:
            call.result = "no rule"
        coder.checkpoint("progress", "Built")
        with coder.waiting_for("lead"):
            wait_until(lambda: placed().get("coder", {}).get("waits_for") == "lead")
        assert placed()["lead"]["children"] == ["coder"]
        assert placed()["coder"]["role"] == "developer"
        entry, _ = supervisor.call("get_transcript", instance="coder", limit=2)["entries"]
        assert '"command"' in entry["content"]["gen_ai.tool.call.arguments"]
        assert "no rule" in str(entry)
        assert "Built" in str(supervisor.call("get_work_log", instance="coder"))
