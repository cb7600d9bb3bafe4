"""The supervisor agent: starting it, its work through MCP, and stopping it."""

import json
import sys
import time
import tomllib

import psutil
import pytest

from fleetward_collector.clients import profiles
from fleetward_collector.clients.simulated import CLIENT as SIMULATED
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.settings.agent import AgentSettings
from fleetward_core.settings.handlers import HandlersSettings
from fleetward_core.vocabulary import SUPERVISOR_AGENT, Mode
from fleetward_supervisor.actuators.base import NullActuator
from fleetward_supervisor.actuators.handlers import HandlerActuator
from fleetward_supervisor.actuators.webhook import WebhookTransport
from fleetward_supervisor.agent.command import prepare_command
from fleetward_supervisor.agent.manager import AgentManager
from fleetward_terminal import profile
from fleetward_terminal.invocation import Invocation
from fleetward_terminal.processes import AgentProcess
from tests.support import Clock, scripted_supervisor, wait_until
from tests.support.daemon import in_process
from tests.support.launch import launch


class FakeLauncher:
    def __init__(self, **settings):
        self.steps, self.notices, self.spent, self.clock = [], [], (0, 0), Clock(0)
        self.manager = AgentManager(
            AgentSettings(**settings),
            self,
            spent_since=lambda _: self.spent,
            notify=self.notices.append,
            clock=self.clock,
        )

    def start(self):
        self.steps.append("start")

    def stop(self):
        self.steps.append("stop")

    def is_running(self):
        return self.steps[-1:] == ["start"]

    def at(self, now, *instances):
        self.clock.now = now
        self.manager.reconcile({SUPERVISOR_AGENT, *instances})
        return self.manager.is_on_duty()


@pytest.mark.parametrize(
    ("spent", "now", "limit"),
    [((200_000, 0), 2, "max_tokens"), ((0, 5), 2, "max_cost_usd"), ((0, 0), 86_400, "max_s")],
)
def test_it_is_stopped_for_good_at_each_limit_and_a_person_is_told(spent, now, limit):
    launcher = FakeLauncher()
    launcher.spent = (199_999, 4.99)
    assert launcher.at(0, "api") and launcher.at(now - 1, "api")
    launcher.spent = spent
    assert not launcher.at(now, "api")
    launcher.spent = (0, 0)
    assert not launcher.at(now + 1, "api") and launcher.steps == ["start", "stop"]
    [notice] = launcher.notices
    assert f"agent.{limit}" in notice.text
    launcher.start()  # as by the restart of a crash that came just before the limit
    launcher.at(now + 2, "api")
    assert not launcher.is_running()


def test_an_orchestrators_handlers_are_not_asked_to_act_on_it():
    actuator = HandlerActuator(
        [WebhookTransport(HandlersSettings(webhook="http://127.0.0.1:1"), b"")], NullActuator()
    )
    assert (
        actuator.capabilities("api").commands
        and not actuator.capabilities(SUPERVISOR_AGENT).commands
    )


def test_it_waits_for_a_fleet_stops_after_it_and_comes_back_for_the_next():
    launcher = FakeLauncher()
    assert launcher.at(0) and launcher.at(1000) and launcher.at(1001, "api") and launcher.at(1060)
    assert not launcher.at(1062) and not launcher.at(2000)
    assert launcher.at(2001, "ui") and (launcher.steps, launcher.notices) == (
        ["start", "stop", "start"],
        [],
    )


@pytest.mark.parametrize("client", ["claude", "codex", "gemini"])
def test_each_client_is_given_the_prompt_and_the_tools_and_keeps_them_on_a_restart(
    tmp_path, client
):
    home = Home(tmp_path / 'a "home" é')
    command = prepare_command(home, AgentSettings(command=f"{client} --model small"), tmp_path)
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert any("200,000 tokens or $5" in file.read_text() for file in files)
    settings = [json.loads(file.read_text()) for file in files if file.suffix == ".json"]
    servers = [each["mcpServers"]["fleetward"] for each in settings] + [
        tomllib.loads(word)["mcp_servers"]["fleetward"] for word in command if "mcp_servers" in word
    ]
    assert {f"FLEETWARD_HOME={home.path}", sys.executable, "--supervisor"} <= set(
        servers[0]["args"]
    )

    options = [*command[1:], *["--no-daemon"] * (client == "codex")]
    rules = profile.profile_of_program(client, profiles()).resume
    assert Invocation([client], options, "/", {}, rules).afresh().arguments == options


@pytest.mark.integration
@pytest.mark.parametrize(
    ("command", "has_tmux", "named"),
    [
        ("no-such", True, "no program 'no-such'"),
        ("sh", True, "our tools"),
        ("sh", False, "needs tmux"),
    ],
)
def test_an_agent_that_cannot_serve_is_refused_at_start(home, tmux, command, has_tmux, named):
    settings = {"agent": {"command": command}} | ({"tmux_socket": tmux.socket} if has_tmux else {})
    with pytest.raises(FleetwardError, match=named), in_process(home, time.time, **settings):
        pass


@pytest.mark.integration
def test_it_mends_what_the_ladder_could_not_and_is_stopped_at_its_limit(home, tmux):
    def panes():
        return [pane for pane in tmux.panes() if pane.instance == SUPERVISOR_AGENT]

    simulated = SIMULATED.profile_file
    text = simulated.read_text().replace("program = '", "program = 'scripted_supervisor|")
    (home.folder("profiles") / "simulated.toml").write_text(text + scripted_supervisor.PROFILE)
    command = [sys.executable, scripted_supervisor.__file__]
    settings = {"mode": Mode.AUTO, "tmux_socket": tmux.socket, "tick_s": 1, "pane_poll_s": 0.5}
    settings["act"] = {"ladders": {"loop": []}}

    with in_process(home, time.time, agent={"command": command}, **settings) as (daemon, client):
        wait_until(lambda: [row["activity"] for row in client.status()] == ["at_prompt"])
        assert "get_incident" in (home.path / "agent" / "PROMPT.md").read_text()
        looping = ["-m", "fleetward.demo.agent", "--pace", "0.3", "--fault", "loop", "A task"]
        launch(tmux, home, daemon.port, [sys.executable, *looping], "api")
        wait_until(lambda: any(row["resolved_at"] for row in client.incidents()))
        wait_until(lambda: "acting" not in str(client.incidents()))
        loop, request = client.incidents()
        assert [(d["action"], d["status"]) for d in loop["decisions"]] == [("consult", "confirmed")]
        assert (
            request["evidence"]
            == f"{SUPERVISOR_AGENT} asks to interrupt: Stop grep -rn retry_limit"
        )
        assert {row["name"]: row["value"] for row in client.kpis()}["autonomous_resolution"] == 1
        spent = wait_until(lambda: client.status()[1]["input_tokens"])
        first = AgentProcess(psutil.Process(panes()[0].pid), profile.plain_profile("first"))
        assert first.is_alive()
    assert not (panes() or first.is_alive())  # tmux may leave it a zombie

    # What it has spent is not forgotten, and its end was no crash.
    agent = {"command": command, "max_tokens": spent}
    with in_process(home, time.time, agent=agent, **settings) as (_, client):
        assert "agent.max_tokens" in wait_until(lambda: client.about()["warnings"])[0]
        wait_until(lambda: [row["instance"] for row in client.status()] == ["api"])
        assert not panes() and len(client.incidents()) == 2
