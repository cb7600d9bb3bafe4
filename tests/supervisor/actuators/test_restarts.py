"""Restarts, terminations and helpers: the real daemon, and real processes in a real tmux server."""

import shlex
import sys
import time

import psutil
import pytest

from fleetward_collector.clients import profiles
from fleetward_core.vocabulary import Mode
from fleetward_terminal.invocation import Invocation
from fleetward_terminal.processes import ProcessTable
from fleetward_terminal.profile import profile_of_program
from tests.support import wait_until
from tests.support.daemon import fleetward, in_process, rows
from tests.support.launch import launch

AGENT = [sys.executable, "-m", "fleetward.demo.agent", "--pace", "0.4", "The launch prompt"]
ID = "0199aaaa-bbbb-4ccc-8ddd-eeeeffff0000"


def served(home, tmux, **settings):
    return in_process(home, time.time, mode=Mode.AUTO, tmux_socket=tmux.socket, **settings)


def agent_of(tmux, name):
    panes = (pane for pane in tmux.panes() if pane.instance == name and not pane.dead)
    return next(
        filter(None, (ProcessTable().find_agent(pane.pid, profiles()) for pane in panes)), None
    )


def first_step(client, status):
    def found():
        steps = [step for incident in client.incidents() for step in incident["decisions"]]
        return steps and steps[0]["status"] == status and steps[0]

    return wait_until(found)


@pytest.mark.integration
@pytest.mark.parametrize("under_a_shell", [False, True])
def test_a_killed_agent_resumes_its_conversation_as_the_same_instance(
    home, tmux, monkeypatch, tmp_path, under_a_shell
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MY_KEY", "kept")
    shell = ["sh", "-c", f'"$@"; exec cat > {tmp_path}/keys', "sh"] * under_a_shell
    with served(home, tmux) as (daemon, client):
        launch(tmux, home, daemon.port, [*shell, *AGENT], "api")
        wait_until(lambda: any((row["tool_calls"] or 0) > 8 for row in client.status()))
        agent_of(tmux, "api").process.kill()
        first_step(client, "confirmed")
        [incident] = wait_until(lambda: [row for row in client.incidents() if row["resolved_at"]])

        [told] = rows(client, "SELECT DISTINCT conversation FROM events WHERE kind = 'tool_call'")
        process = agent_of(tmux, "api").process
        assert process.cmdline()[3:] == ["--resume", told["conversation"], "--pace", "0.4"]
        assert (process.cwd(), process.environ()["MY_KEY"]) == (str(tmp_path), "kept")
        assert [row["instance"] for row in client.status()] == ["api"]
        assert len(client.incidents()) == 1
        scenario = fleetward("explain", incident["id"]).stdout
    for part in ("api, crashed", "restart confirmed", "|   simulated agent", "it worked"):
        assert part in scenario
    assert [file.read_text() for file in tmp_path.iterdir()] == [""] * under_a_shell


@pytest.mark.integration
def test_terminating_stops_the_whole_tree_and_is_no_crash(home, tmux):
    with served(home, tmux, act={"ladders": {"loop": ["terminate"]}}) as (daemon, client):
        stubborn_child = "(trap '' TERM HUP; exec sleep 600) &"
        command = f"{stubborn_child} exec {shlex.join([*AGENT, '--fault', 'loop'])}"
        launch(tmux, home, daemon.port, ["sh", "-c", command], "api")
        [child] = wait_until(lambda: agent_of(tmux, "api")).process.children()
        first_step(client, "confirmed")
        wait_until(lambda: client.incidents()[0]["outcome"])
        assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
        assert ([row["kind"] for row in client.incidents()], len(tmux.panes())) == (["loop"], 1)


@pytest.mark.integration
def test_a_helper_is_started_beside_the_agent_and_both_are_told(home, tmux):
    def screen_with_brief():
        text = "".join(tmux.run(["capture-pane", "-p", "-t", "=helper-1-1:"]).split())
        return "fleetward-help-1.md" in text and text

    with served(home, tmux, act={"ladders": {"error_loop": ["spawn_helper"]}}) as (daemon, client):
        launch(tmux, home, daemon.port, [*AGENT, "--fault", "error_loop"], "api")
        # Before the decision is confirmed: by then the helper's work may have filled its screen.
        wait_until(lambda: agent_of(tmux, "helper-1-1"))
        assert "launchprompt" not in wait_until(screen_with_brief)
        first_step(client, "confirmed")
        wait_until(lambda: client.incidents()[0]["resolved_at"])
        wait_until(lambda: [bool(row["tool_calls"]) for row in client.status()] == [True, True])


@pytest.mark.parametrize(
    ("command", "resumed"),
    [
        ("claude 'fix it' --model opus -c", f"--resume {ID} --model opus"),
        (
            "claude --dangerously-skip-permissions 'fix it'",
            f"--resume {ID} --dangerously-skip-permissions",
        ),
        (
            "claude -r old --add-dir a b --effort=high go",
            f"--resume {ID} --add-dir a b --effort=high",
        ),
        ("claude --brand-new-flag --verbose -- -go", f"--resume {ID} --brand-new-flag --verbose"),
        ("claude --brand-new-flag 'value or prompt'", None),
        ("claude -p 'fix it'", None),
        ("codex --no-daemon -c a=b resume --last go", f"resume {ID} --no-daemon -c a=b"),
        ("codex 'shares its app server'", None),
        ("codex --no-daemon exec 'fix it'", None),
        ("gemini -y -i 'fix it' -m pro", f"--resume {ID} -y -m pro"),
        ("gemini --include-directories a 'fix it'", f"--resume {ID} --include-directories a"),
    ],
)
def test_a_restart_keeps_the_options_and_never_the_prompt(command, resumed):
    program, *arguments = shlex.split(command)
    invocation = Invocation(
        [program], arguments, "/", {}, profile_of_program(program, profiles()).resume
    )
    again = invocation.resuming(ID)
    assert (again and shlex.join(again.arguments)) == resumed
    assert invocation.resuming(None) is None
