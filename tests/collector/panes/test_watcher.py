import json
import os
import subprocess
import sys
import time
from unittest.mock import patch

import pytest

from fleetward_collector.clients import claude
from fleetward_collector.panes.watcher import PaneWatcher
from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind
from fleetward_core.settings import Settings
from fleetward_terminal import processes
from tests.support import wait_until
from tests.support.fake_client import FakeClient
from tests.support.launch import launch

pytestmark = pytest.mark.integration


class Watching:
    def __init__(self, tmux, **settings):
        self.reports = []
        self.watcher = PaneWatcher(tmux, Settings(pane_poll_s=0.1, **settings), self.reports.extend)

    def poll(self):
        self.watcher.poll(time.time())
        return {report.instance: report.condition for report in self.reports}

    def until(self, activity):
        def reached():
            return next((c for c in self.poll().values() if c.activity == activity), None)

        return wait_until(reached)


def test_an_agent_is_found_in_any_pane_and_other_programs_are_not(tmux):
    FakeClient(tmux, in_shell=True)
    tmux.run(["new-session", "-d", "-s", "shell", "bash --norc"])
    [(name, condition)] = Watching(tmux).poll().items()
    assert (name, condition.activity) == (f"work:main/{tmux.socket.parent.name}", "working")


def test_with_no_server_there_is_nothing_to_report(tmux):
    assert Watching(tmux).poll() == {}


def test_the_ignore_list_takes_patterns(tmux):
    FakeClient(tmux, name="mine")
    FakeClient(tmux, name="fleet")
    assert [name[:5] for name in Watching(tmux, ignore=("mine:*",)).poll()] == ["fleet"]


@pytest.mark.parametrize(("quirks", "clean"), [((), False), (("idle",), True)])
def test_an_agent_that_goes_in_mid_turn_has_crashed(tmux, quirks, clean):
    fake_client, watching = FakeClient(tmux, *quirks, in_shell=True), Watching(tmux)
    watching.poll()
    fake_client.agent.process.kill()
    assert watching.until("exited").clean_exit is clean


def test_a_suspended_agent_is_unknown_not_dead(tmux):
    fake_client, watching = FakeClient(tmux, in_shell=True), Watching(tmux)
    watching.until("working")
    fake_client.agent.process.suspend()
    assert "suspended" in watching.until("unknown").detail


def test_a_pane_that_closes_takes_two_polls_to_count_as_gone(tmux):
    fake_client, watching = FakeClient(tmux), Watching(tmux)
    watching.until("working")
    tmux.run(["kill-pane", "-t", fake_client.id])
    assert [condition.activity for condition in watching.poll().values()] == ["working"]
    closed = watching.until("exited")
    assert (closed.detail, closed.clean_exit) == ("its pane was closed", False)


def test_a_spinner_is_no_news_but_a_tool_line_is(tmux, home):
    agent = [sys.executable, "-m", "fleetward.demo.agent", "Task", "--fault", "hang"]
    launch(tmux, home, 9, [*agent, "--after", "0", "--pace", "0.2"], "a")
    watching = Watching(tmux)
    watching.until("working")
    wait_until(lambda: watching.poll() and "(3s" in tmux.run(["capture-pane", "-p", "-t", "a"]))
    assert not any(report.new_output for report in watching.reports)
    tmux.run(["send-keys", "-t", "a", "Escape"])
    watching.until("at_prompt")
    tmux.run(["send-keys", "-t", "a", "go on", "Enter"])
    wait_until(lambda: watching.poll() and EventKind.TOOL_OUTPUT in watching.reports[-1].new_output)


def started_with(tmux, home, program, *arguments):
    """The arguments, folder and environment that a program of this name is started with."""
    script, told = home.path.parent / program, home.path.parent / "told.json"
    script.write_text(
        f"#!{sys.executable}\nimport json, os, sys\n"
        f"told = json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)])\n"
        f"open('{told}.new', 'w').write(told); os.rename('{told}.new', '{told}')\n"
    )
    script.chmod(0o700)
    launch(tmux, home, 4444, [str(script), *arguments])
    wait_until(told.exists)
    return json.loads(told.read_text())


def test_run_passes_on_arguments_folder_and_environment_as_they_are(tmux, home, monkeypatch):
    tmux.run(["new-session", "-d", "-s", "older", "bash --norc"])
    monkeypatch.setenv("MY_KEY", "set after the server began")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "meant=for another collector")
    words = ["a b", ";", "$(id)", "#{pane_id}", "-x", ""]
    arguments, folder, environment = started_with(tmux, home, "claude", *words)
    assert arguments[0].startswith("--plugin-dir=")  # our hooks
    assert (arguments[1:], folder) == (words, os.getcwd())  # noqa: PTH109
    assert environment["MY_KEY"] == "set after the server began"
    assert environment["OTEL_EXPORTER_OTLP_ENDPOINT"] == "http://127.0.0.1:4444"
    assert "fleetward.instance=claude-1," in environment["OTEL_RESOURCE_ATTRIBUTES"]
    assert "OTEL_EXPORTER_OTLP_HEADERS" not in environment
    assert not list((home.path / "launch").iterdir())


def test_run_keeps_codex_off_its_shared_daemon(tmux, home):
    arguments, _, _ = started_with(tmux, home, "codex", "resume", "--last")
    assert (arguments[0], arguments[-2:]) == ("--no-daemon", ["resume", "--last"])
    assert any("http://127.0.0.1:4444/v1/logs" in argument for argument in arguments)


def test_an_agent_started_by_run_keeps_its_exit_status(tmux, home):
    launch(tmux, home, 9, ["sh", "-c", "exit 3"], "brief")
    condition = Watching(tmux).until("exited")
    assert (condition.detail, condition.clean_exit) == ("status 3", False)
    assert launch(tmux, home, 9, ["cat"], "brief") == "brief"


@pytest.mark.parametrize(
    ("command", "name", "cause"),
    [("cat", "taken", "in use"), ("cat", "a:b", "cannot be a name"), ("nope", "x", "no such")],
)
def test_run_names_the_cause_of_a_refusal(tmux, home, command, name, cause):
    launch(tmux, home, 9, ["cat"], "taken")
    with pytest.raises(FleetwardError, match=cause):
        launch(tmux, home, 9, [command], name)


def test_a_named_program_is_watched_for_output_and_death_and_never_gets_a_key(tmux):
    tmux.run(["new-session", "-d", "-s", "job", "bash --norc"])
    tmux.run(["send-keys", "-t", "job", "cat", "Enter"])
    watching = Watching(tmux, sources={"programs": ["cat"]})
    watching.until("working")
    tmux.run(["send-keys", "-t", "job", "twelve chars", "Enter"])
    wait_until(lambda: watching.poll() and watching.reports[-1].sizes.total())
    target = watching.watcher.target(watching.reports[-1].instance)
    assert not target.reading.safe_to_interrupt
    target.agent.process.kill()
    assert watching.until("exited").clean_exit is False


OWN_PROFILE = claude.CLIENT.profile_file.read_text().replace('name = "claude"', 'name = "ours"')


def test_a_users_own_profile_is_used(tmux, home):
    (home.folder("profiles") / "ours.toml").write_text(OWN_PROFILE)
    FakeClient(tmux)
    watching = Watching(tmux)
    watching.until("working")
    assert watching.reports[-1].client == "ours"


def test_a_users_faulty_profile_is_named(tmux, home):
    (home.folder("profiles") / "bad.toml").write_text(OWN_PROFILE.replace("[box]", "[bx]"))
    with pytest.raises(FleetwardError, match=r"bad\.toml is not a screen profile: box"):
        Watching(tmux)


def test_without_proc_one_ps_serves_all_panes(tmux, monkeypatch):
    clients = [FakeClient(tmux, name=name, in_shell=True) for name in "abc"]
    monkeypatch.setattr(processes, "_HAS_PROC", False)
    with patch.object(processes.subprocess, "run", wraps=subprocess.run) as run:
        watching = Watching(tmux)
        assert [one.activity for one in watching.poll().values()] == 3 * ["working"]
        assert [call.args[0][0] for call in run.call_args_list] == ["ps"]
    agent, pane = clients[0].agent, clients[0].target.pane
    assert agent.has_keyboard(pane.pid) and not agent.has_keyboard(clients[1].target.pane.pid)
