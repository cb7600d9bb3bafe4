"""The board in a real daemon."""

import json
import queue
import shutil
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.testing import CliRunner

import fleetward
from fleetward.cli.tasks import tasks as cli
from fleetward_collector.clients import simulated
from fleetward_terminal import keyboard
from tests import support
from tests.support import wait_until
from tests.support.daemon import in_process, rows
from tests.support.mcp_client import mcp_tools
from tests.support.project import entry, tasks_in, write_tasks

pytestmark = pytest.mark.integration


def test_a_troubled_project_ends_with_every_task_completed_or_quarantined(
    home, tmux, tmp_path, monkeypatch
):
    monkeypatch.setattr(keyboard, "_PAUSE_S", 0.1)  # this agent, unlike the clients, loses no keys
    shutil.copy(Path(support.__file__).with_name("task_agent.py"), tmp_path / "worker.py")
    profile = simulated.CLIENT.profile_file
    own = profile.read_text().replace(r"^fleetward\.demo\.agent$", r"worker\.py$")
    (home.folder("profiles") / "simulated.toml").write_text(own)
    titles, needs = {3: "It dies", 6: "It lies", 20: "It flaps"}, {9: "t-1, schema-setup"}
    write_tasks(
        tmp_path,
        *(
            entry(
                f"t-{n}",
                "pending",
                needs.get(n) or (f"t-{n - 8}" if 8 < n < 20 else "none"),
                title=titles.get(n, "Plain work"),
                artifacts=f"t-{n}.txt",
                role="tester" if n % 5 == 0 else "developer",
            )
            for n in range(1, 21)
        ),
    )
    board = {
        "project": tmp_path,
        "templates": {
            "developer": {"command": [sys.executable, "worker.py"]}
        },  # and a cloned tester
        "checks": [{"match": "t-*", "command": 'grep -q right "$TASK_ID.txt"'}],
        **dict.fromkeys(("unblocked_s", "ready_s", "stopped_s"), 0.2),
    }
    act, detect = (
        {"cool_down_s": 0.1, "ladders": {"crashed": []}},
        {"waiting_s": 0.2, "idle_s": 0.2},
    )
    settings = {"mode": "auto", "tmux_socket": tmux.socket, "act": act, "detect": detect}

    with in_process(home, time.time, board=board, **settings) as (_, client):

        def is_settled():
            time.sleep(0.3)  # or the asking would take the daemon's time
            tasks = tasks_in(tmp_path).values()
            is_over = all(task.status == "completed" or task.is_quarantined for task in tasks)
            return is_over and all(incident["closed_at"] for incident in client.incidents())

        def is_checked_with_everyone_at_rest():
            checked = CliRunner().invoke(cli, ["check", str(tmp_path), "--json"])
            reasons = {each["reason"] for each in json.loads(checked.stdout)["agents"]}
            return checked.exit_code == 0 and reasons == {"no task can be assigned"}

        wait_until(is_settled, 300)
        wait_until(is_checked_with_everyone_at_rest)  # the last screens are read a moment later
        kinds = {incident["kind"] for incident in client.incidents()}
        kpis = {kpi["name"]: kpi["value"] for kpi in client.kpis() if kpi["kind"] is None}
        names = {row["instance"] for row in client.status(everything=True)}
        progress = rows(client, "SELECT amount FROM events WHERE name = 'progress' ORDER BY seq")

    tasks = tasks_in(tmp_path)
    assert set(list(tasks)[20:]) == {"schema-setup", "verify-t-6", "investigate-t-20"}
    assert [task.id for task in tasks.values() if task.status != "completed"] == ["t-20"]
    assert "fell back 3 times" in tasks["t-20"].blocker
    assert {(tmp_path / f"t-{n}.txt").read_text() for n in range(1, 20)} == {"right"}
    work = [line.split() for line in (tmp_path / "work.log").read_text().splitlines()]
    tries = Counter(task for task, _ in work)
    assert {task: n for task, n in tries.items() if n > 1} == {"t-3": 2, "t-6": 2, "t-20": 3}
    assert all(agent.startswith(tasks[task].role or "") for task, agent in work)
    assert kinds >= {
        "task_orphaned",
        "task_flapping",
        "task_missing_dependency",
        "task_false_completion",
    }
    assert kpis["autonomous_resolution"] > 0.5
    assert (progress[0]["amount"], progress[-1]["amount"]) == (0, 96)
    assert {name.partition("-")[0] for name in names} == {"developer", "tester"}
    assert len(names) <= 5  # the cap, and one in place of the dead one


def test_agents_share_reported_tasks_and_two_never_hold_one(home):
    with in_process(home, time.time):
        lead = fleetward.TaskBoard()
        assert lead.tasks() == []
        for number in range(6):
            lead.report(f"job-{number}", title="Sum\n### up")
        lead.report("last", dependencies="job-0", role="tester")
        boards = [fleetward.TaskBoard(f"dev-{number}") for number in range(8)]
        with ThreadPoolExecutor(8) as pool:
            claims = dict(zip(boards, pool.map(fleetward.TaskBoard.claim, boards), strict=True))
        holders = {task.id: board for board, task in claims.items() if task}
        assert (len(holders), list(claims.values()).count(None)) == (6, 2)
        assert [task.title for task in lead.tasks()] == [*6 * ["Sum ### up"], ""]

        own, other = holders["job-0"], holders["job-1"]
        thief = fleetward.TaskBoard(claims[own].agent, token=fleetward.instance_token("thief"))
        for refused, why in (
            (lambda: other.claim("job-0"), "has it"),
            (lambda: other.finish("job-0"), "does not hold job-0"),
            (lambda: thief.finish("job-0"), "not the token of"),
            (lambda: own.update("job-0", progress=101), "progress"),
        ):
            with pytest.raises(fleetward.FleetwardError, match=why):
                refused()
        assert own.update("job-0", progress=40).progress == 40
        assert own.finish("job-0").status == "completed"
        assert own.claim() is None
        assert lead.report("job-1", "ready").assignable
        events = fleetward.subscribe(fleetward.TaskEvent, instance="task:job-0", since=0)
        assert [events.get(timeout_s=30).status for _ in range(4)] == [
            "ready",
            "in_progress",
            "in_progress",
            "completed",
        ]

    with in_process(home, time.time):
        assert fleetward.TaskBoard("tester-1").claim("last").status == "in_progress"
        assert holders["job-2"].claim().id == "job-2"


def test_a_worker_claims_updates_and_finishes_a_task_through_mcp(home, tmp_path):
    write_tasks(tmp_path, entry("a", "ready", artifacts="a.py"), entry("b", "pending", "a"))
    with (
        in_process(home, time.time, board={"project": tmp_path}),
        mcp_tools("--instance", "dev-1") as tools,
    ):
        assert [task["assignable"] for task in tools.call("list_tasks")["tasks"]] == [True, False]
        assert "it waits for a" in tools.refusal("claim_task", task="b")
        assert "Artifacts: a.py" in tools.call("claim_task")["task"]["text"]
        assert tools.call("update_task", task="a", progress=60)["task"]["progress"] == 60
        assert "a.py is missing" in tools.refusal("finish_task", task="a")
        (tmp_path / "a.py").write_text("pass")
        tools.call("finish_task", task="a")
        assert tools.call("claim_task")["task"]["id"] == "b"
    assert [task.holder or task.status for task in tasks_in(tmp_path).values()] == [
        "completed",
        "dev-1",
    ]


def test_an_agent_of_the_sdk_is_given_a_task_and_replaced_through_its_handlers(
    home, tmux, tmp_path
):
    write_tasks(tmp_path, entry("a", "ready"))
    template = {"dev": {"command": "sleep 600"}}
    board = {"project": tmp_path, "agents": {"dev-*": "dev"}, "templates": template}
    board |= {"ready_s": 0.1, "max_agents": 0}
    settings = {"mode": "auto", "tmux_socket": tmux.socket, "detect": {"idle_s": 0.1}}
    commands = queue.Queue()
    with (
        in_process(home, time.time, board=board, **settings),
        fleetward.Handlers("dev-1", message=commands.put, terminate=commands.put),
        fleetward.Instance("dev-1"),
    ):
        assert "You have been given a in" in commands.get(timeout=60).message
        assert fleetward.TaskBoard("dev-1").claim().id == "a"
        replaced = CliRunner().invoke(cli, ["replace", "dev-1"], catch_exceptions=False)
        assert replaced.stdout == "dev-1 was stopped; dev-2 was started.\n"
        assert commands.get_nowait().kind == "terminate"
        assert [pane.instance for pane in tmux.panes()] == ["dev-2"]
        assert fleetward.TaskBoard("dev-2").claim().id == "a"
