"""How Madrox's servers are found, and how its agents start, get their tasks and end."""

import os
import time
import uuid

import pytest

from fleetward.integrations import FOREIGN_SESSIONS
from fleetward.integrations.madrox.api import MadroxApi
from fleetward.integrations.madrox.screens import RemoteScreen
from fleetward.integrations.madrox.servers import PluginServers
from fleetward_collector.dialects.base import prompt_of
from fleetward_collector.panes.watcher import PaneWatcher
from fleetward_core.content.hashes import is_wait
from fleetward_core.settings import Settings
from fleetward_terminal.tmux import Tmux
from tests.support import wait_until
from tests.support.fake_client import FakeClient
from tests.support.madrox import FakeMadrox
from tests.support.sdk import daemon_for

ID = f"[MSG:{uuid.UUID(int=1)}]"
BRIEFING = "SYSTEM INFORMATION:\nYour instance ID: 1\nReplies go to the coordinator.\n"


@pytest.mark.parametrize(
    ("typed", "kind", "detail"),
    [
        (f"{ID} [fleetward] Go on.", "nudge", "[fleetward] Go on."),
        (f"Be helpful.\n  [MSG:correlation-id] an example\n\n{ID} Fix it", "prompt", "Fix it"),
        (f"{BRIEFING}\n\nFix it", "prompt", "Fix it"),
        (f"Why does {ID} show?", "prompt", f"Why does {ID} show?"),
    ],
)
def test_a_message_is_read_without_what_madrox_adds(typed, kind, detail):
    assert prompt_of(typed) == {"kind": kind, "detail": detail, "input_text": detail}


def test_a_briefing_is_no_task():
    for typed in (BRIEFING, f"{BRIEFING}\nYOUR ROLE AND INSTRUCTIONS:\nReview code."):
        assert prompt_of(typed)["kind"] == "continued"


def test_asking_for_replies_is_a_wait_and_sending_is_not():
    assert is_wait("mcp__madrox__get_pending_replies", "{}")
    assert not is_wait("mcp__madrox__send_to_instance", "{}")


def note_port(folder, pid, port):
    file = folder / str(pid) / "session_ports.env"
    file.parent.mkdir(parents=True)
    file.write_text(f"BE_PORT={port}\nFE_PORT=3000\n")
    return file


@pytest.mark.integration
def test_only_the_port_of_a_session_that_runs_and_has_started_is_used(tmp_path):
    with FakeMadrox(tmp_path) as madrox:
        port = madrox.url.rpartition(":")[2]
        note_port(tmp_path, 2**30, port)
        assert PluginServers(tmp_path)() == []
        own = note_port(tmp_path, os.getpid(), port)
        os.utime(own, (0, 0))  # an earlier process had this id
        assert PluginServers(tmp_path)() == []
        own.touch()
        servers = PluginServers(tmp_path)
        assert [api.url for api in servers()] == [f"http://localhost:{port}"]
    assert (len(servers()), PluginServers(tmp_path)()) == (1, [])  # stopped, and not yet started


@pytest.mark.integration
def test_the_plugins_servers_are_followed_as_they_come_and_go(home, tmp_path):
    folder = tmp_path / "logs"
    with FakeMadrox(folder) as first, FakeMadrox(folder) as second:
        first.add("one")
        second.add("two")
        note_port(folder, os.getpid(), first.url.rpartition(":")[2])
        with daemon_for(home, madrox={"log_dir": folder}, tick_s=0.5) as client:

            def at_prompt():
                return {row["role"] for row in client.status() if row["activity"] == "at_prompt"}

            wait_until(lambda: at_prompt() == {"one"})
            noted = note_port(folder, os.getppid(), second.url.rpartition(":")[2])
            wait_until(lambda: at_prompt() == {"one", "two"})
            noted.unlink()
            wait_until(lambda: at_prompt() == {"one"})
            assert client.incidents() == []


@pytest.mark.integration
def test_a_suspension_in_mid_turn_is_clean_and_a_bare_shell_is_a_crash(tmux, tmp_path):
    reports, tmux = [], Tmux(tmux.socket, False, FOREIGN_SESSIONS)
    watcher = PaneWatcher(tmux, Settings(), reports.extend)
    with FakeMadrox(tmp_path / "logs") as madrox:
        working, failed, unknown = map(madrox.add, ("working", "failed", "unknown"))
        madrox.fake_clients[working] = FakeClient(tmux, name=f"madrox-{working}")
        tmux.run(["new-session", "-d", "-s", f"madrox-{failed}", "exec sh"])
        tmux.run(["new-session", "-d", "-s", f"madrox-{unknown}", "sh -c 'cat; true'"])

        def conditions(later_s):
            watcher.poll(time.time() + later_s)
            last = {report.instance: report.condition for report in reports}
            own = (last[f"madrox-{id[:8]}"] for id in (working, failed, unknown))
            return [(each.activity, each.clean_exit) for each in own]

        assert conditions(0) == [("working", None), ("unknown", None), ("unknown", None)]
        madrox.suspend_instance(working)
        conditions(30)
        assert conditions(32) == [("exited", True), ("exited", False), ("unknown", None)]


@pytest.mark.integration
def test_a_served_screen_that_stays_at_a_shell_is_a_crash(tmp_path):
    with FakeMadrox(tmp_path / "logs") as madrox:
        madrox.screens[madrox.add("coder")] = "me@box:~$ claude --x\nunknown option\nme@box:~$ \n"
        api = MadroxApi(madrox.url)
        [agent] = api.agents()
        screen, (reading, _) = RemoteScreen(agent), api.screen(agent)
    assert screen.report(reading, 100).condition.activity == "unknown"
    assert screen.report(reading, 125).condition.clean_exit is False
