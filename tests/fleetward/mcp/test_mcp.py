"""`fleetward mcp`, with the official client and a real daemon."""

import json
import shlex
import sys
import time

from fleetward import Instance
from fleetward.mcp.caller import Caller
from fleetward.mcp.server import build_server
from fleetward_core.tokens import instance_token
from fleetward_core.vocabulary import Mode
from tests.support import EXAMPLE_RUN, wait_until
from tests.support.daemon import in_process, rows
from tests.support.launch import launch
from tests.support.tools import mcp_tools, served

IDENTITY = "OTEL_RESOURCE_ATTRIBUTES"
# Its first step never ends, so nothing scrolls off its screen however slow the machine is.
AGENT = [sys.executable, "-m", "fleetward.demo.agent", "--pace", "3600"]


def as_worker(home, name, token_of=None):
    token = instance_token(home.token(), token_of or name)
    return {IDENTITY: f"fleetward.instance={name},fleetward.binding={token}"}


def test_a_worker_reports_for_itself_and_for_nobody_else(home, cli, monkeypatch):
    def refusal(*arguments):
        status, _, [line] = cli(*arguments)
        assert status == 1
        return line

    with mcp_tools(**as_worker(home, "api")) as api:
        listed = api.listed()
        assert {"report_status", "log_checkpoint", "wait_for_peer"} <= set(listed)
        assert not {"send", "spawn", "terminate", "get_transcript"} & set(listed)
        assert "held until" in api.call("log_checkpoint", status="started", text="Paging")

        with in_process(home, time.time, tick_s=1, detect={"deadlock_s": 0.1}) as (_, client):
            assert (
                api.call("report_status", text="[b]=1+1\x1b[2J", percent=40) == "Recorded for api."
            )
            assert "less than or equal to 100" in api.refusal(
                "report_status", text="x", percent=101
            )
            assert "'blocked'" in api.refusal("log_checkpoint", status="done", text="x")
            assert "your own name" in api.refusal("wait_for_peer", peer="api")
            api.call("wait_for_peer", peer="db")
            entries = api.call("my_work_log")["entries"]
            assert [tuple(entry.values())[1:] for entry in entries] == [
                ("checkpoint", "started", None, None, "Paging"),
                ("status", None, 40, None, "[b]=1+1 [2J"),
                ("wait", None, None, "db", None),
            ]
            assert api.call("my_work_log", limit=1)["entries"] == entries[-1:]

            with served(build_server(Caller("db"), supervises=False)) as db:
                db.call("wait_for_peer", peer="api")
            monkeypatch.setenv(IDENTITY, as_worker(home, "db", token_of="api")[IDENTITY])
            with served(build_server(Caller(), supervises=False)) as impostor:
                assert "not the token of 'db'" in impostor.refusal("report_status", text="x")
            assert wait_until(client.incidents)[0]["kind"] == "deadlock"
            told = rows(
                client, "SELECT DISTINCT origin FROM events WHERE kind IN ('wait', 'status')"
            )
            assert told == [{"origin": "bound"}]

    assert json.loads(cli("worklog", "api", "--json")[1]) == entries
    assert "40%" in (table := cli("worklog", "api")[1]) and "\x1b" not in table
    assert "no instance 'ui'" in refusal("worklog", "ui")
    assert "token is for 'db'" in refusal("mcp", "--instance", "api")


def test_a_server_finds_its_agent_though_the_client_passes_on_no_variables(home, tmux, tmp_path):
    # A process that passes for Claude Code, and starts the server as the client library does.
    (client_file := tmp_path / "claude").write_text(
        f"import os, sys, time; sys.path.insert(0, {str(EXAMPLE_RUN.parents[1])!r})\n"
        "from tests.support.tools import connected\n"
        "kept = {name: os.environ.get(name, '') for name in ('PYTHONPATH', *sys.argv[1:])}\n"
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


def test_a_supervisor_sees_the_fleet_and_acts_within_modes_and_budgets(home, tmux):
    def step(request):
        return boss.call("get_incident", id=request["id"])["decisions"][0]

    def placed():
        return {row["instance"]: row for row in boss.call("get_topology")["instances"]}

    def state_of(name):
        rows = boss.call("get_states", include_finished=True)["instances"]
        return next((row for row in rows if row["instance"] == name), {})

    settings = {"tmux_socket": tmux.socket, "tick_s": 0.5, "pane_poll_s": 0.5}
    settings |= {"act": {"cool_down_s": 0.1, "budget": 2}, "detect": {"stuck_in_pane_s": 1000}}
    with mcp_tools("--supervisor") as boss:
        assert "start `fleetward up`" in boss.refusal("get_states")
        assert boss.listed()["get_transcript"].annotations.read_only_hint
        with in_process(home, time.time, **settings) as (daemon, client):
            launch(tmux, home, daemon.port, [*AGENT, "Use password=hunter2hunter2"], "api")
            wait_until(lambda: state_of("api").get("activity") == "working")
            assert (
                "Use password=[redacted]" in boss.call("get_transcript", instance="api")["screen"]
            )
            assert "no instance 'ui'" in boss.refusal("send", instance="ui", message="Hello")
            assert "which instance you are" in boss.refusal("report_status", text="x")

            asked = boss.call("send", instance="api", message="!rm -r\nall; @x", interrupt=True)
            assert (asked["status"], asked["guard"]) == ("proposed", "approval")
            assert not rows(client, "FROM events WHERE kind = 'delivery'")
            client.answer(asked["id"], "approve")
            wait_until(lambda: step(asked)["status"] == "confirmed")
            assert "» [fleetward] From a supervisor: !rm -r all; @x" in "".join(
                tmux.history("=api:")
            )

            client.steer(None, mode=Mode.OBSERVE)
            assert boss.call("terminate", instance="api", reason="No")["status"] == "observed"
            client.steer(None, mode=Mode.AUTO)
            spawned = boss.call("spawn", like="api", task="Write the tests")
            assert spawned["status"] == "confirmed"
            helper = spawned["result"].split()[0]
            assert "Write the tests" in "".join(tmux.history(f"={helper}:"))
            assert "Write the tests" not in "".join(tmux.history("=api:"))
            wait_until(lambda: state_of(helper).get("activity") == "working")
            assert boss.call("spawn", like=helper, task="More")["guard"] == "no_helper"

            assert boss.call("terminate", instance=helper, reason="Done")["status"] == "confirmed"
            wait_until(lambda: state_of(helper)["activity"] == "exited")
            third = boss.call("send", instance="api", message="Third")
            assert (step(third)["action"], third["guard"]) == ("intervene", "budget")

            assert {row["kind"] for row in client.incidents()} == {"request"}
            wait_until(lambda: boss.call("get_incidents") == {"incidents": []})
            assert {row["name"]: row["samples"] for row in client.kpis()}["mttd"] == 0
            assert "is over" in boss.refusal("escalate", id=asked["id"], note="Look")

            with Instance("lead"), Instance("coder", role="developer", parent="lead") as coder:
                with coder.tool("bash", {"command": "make"}) as call:
                    call.result = "no rule"
                coder.checkpoint("progress", "Built")
                with coder.waiting_for("lead"):
                    wait_until(lambda: placed().get("coder", {}).get("waits_for") == "lead")
                assert placed()["lead"]["children"] == ["coder"]
                assert placed()["coder"]["role"] == "developer"
                seen, _ = boss.call("get_transcript", instance="coder", limit=2)["entries"]
                assert '"command"' in seen["content"]["gen_ai.tool.call.arguments"]
                assert "no rule" in str(seen)
                assert "Built" in str(boss.call("get_work_log", instance="coder"))
