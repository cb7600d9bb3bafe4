"""`peek`, `send` and `answer`, against a real daemon and real panes."""

import json
import os
import re
import subprocess
import time
from types import SimpleNamespace

import pytest

from fleetward_core.errors import FleetwardError
from fleetward_core.http_client import HttpClient
from fleetward_core.tokens import INSTANCE_HEADER, instance_token
from tests.support import wait_until
from tests.support.daemon import in_process, in_this_process, rows
from tests.support.fake_client import FakeClient

pytestmark = pytest.mark.integration

DOWN, ENTER = "\x1b[B", "\r"
SECRET = "ghp_" + "a1B2c3D4e5" * 4


@pytest.fixture
def fleet(home, tmux, request):
    tmux.run(["new-session", "-d", "-s", "idle"])
    settings = {"tmux_socket": tmux.socket, "detect": {"dialog_s": 0.5}, "tick_s": 0.2}
    with in_process(home, time.time, **settings | getattr(request, "param", {})) as (_, client):

        def start(*quirks, name="work"):
            agent = FakeClient(tmux, *quirks, name=name)
            [agent.instance] = wait_until(
                lambda: [
                    row["instance"]
                    for row in client.status()
                    if row["instance"].startswith(name) and row["activity"] != "unknown"
                ]
            )
            return agent

        def question(agent, text=""):
            def shown():
                asked = client.peek(agent.instance)["question"]
                return asked and text in asked["text"] and asked["id"]

            return wait_until(shown)

        yield SimpleNamespace(client=client, start=start, question=question)


def refusal(*words):
    result = in_this_process(list(map(str, words)))
    assert result.returncode == 1, result
    return result.stderr


def said(*words):
    result = in_this_process(list(map(str, words)))
    assert result.returncode == 0, result.stderr
    return result.stdout


def incident_about(client, text):
    return wait_until(lambda: [r["id"] for r in client.incidents() if text in r["evidence"]])[0]


def test_an_answer_reaches_only_the_dialog_that_was_shown(fleet):
    agent = fleet.start("idle", f"asks=rm -rf {SECRET}", "asks=git push", "asks=git push")
    first, number = fleet.question(agent), incident_about(fleet.client, "rm -rf")
    shown = said("peek", agent.instance)
    assert f"fleetward answer {first} 3   # No" in shown and "rm -rf" in shown
    assert SECRET not in shown
    assert "shows a dialog" in refusal("send", agent.instance, "yes")
    for unfit in ("4", "0", "Ye", "maybe", ""):
        assert "1. Yes; 2. Yes, always; 3. No" in refusal("answer", number, unfit)
    assert agent.keys() == ""

    assert "took the answer: No" in said("answer", number, "no")
    assert agent.keys() == DOWN + DOWN + ENTER and f"{SECRET}: No" in agent.screen()
    second = fleet.question(agent, "git push")
    for stale in (first, number):
        assert "nothing was sent" in refusal("answer", stale, 1)

    # The next dialog reads the same, but is another one.
    assert "not confirmed" in refusal("answer", second, "yes")
    assert "the screen has changed" in refusal("answer", second, "yes")
    assert agent.keys() == DOWN + DOWN + ENTER + ENTER
    answers = "SELECT question, choice, message, status FROM decisions WHERE choice > 0 ORDER BY id"
    assert rows(fleet.client, answers) == [
        {"question": first, "choice": 3, "message": "No", "status": "confirmed"},
        {"question": second, "choice": 1, "message": "Yes", "status": "unconfirmed"},
    ]


def test_a_dialog_that_changes_between_two_keys_gets_no_enter(fleet):
    agent = fleet.start("idle", "asks=ls", "asks=rm -rf /", "next_on_down")
    assert "the screen has changed" in refusal("answer", fleet.question(agent), 2)
    assert agent.keys() == DOWN


@pytest.mark.parametrize("fleet", [{"mode": "auto"}], indirect=True)
def test_only_a_person_answers_and_only_while_acting_is_allowed(fleet, home, monkeypatch):
    agent, client = fleet.start("idle", "asks=rm -rf build"), fleet.client
    asked = fleet.question(agent)
    number = incident_about(client, "rm -rf")
    request = {"action": "answer", "instance": agent.instance, "text": "1", "by": "a person"}
    with pytest.raises(FleetwardError, match="a request can be to"):  # the MCP tools' route
        client.request("POST", "requests", json.dumps(request).encode())
    own = {"Authorization": f"Bearer {instance_token(home.token(), 'a')}", INSTANCE_HEADER: "a"}
    http, body = HttpClient(f"http://127.0.0.1:{client.port}", 30), {"id": asked, "choice": "1"}
    for path in ("choices", "send", "peek"):
        assert http.request("POST", f"/api/v1/{path}", json.dumps(body).encode(), own).status == 403
    with monkeypatch.context() as patch:
        patch.setattr("psutil.Process.parents", lambda _: [agent.agent.process])
        assert "is for a person" in refusal("answer", asked, 1)
        outside = SimpleNamespace(pid=1, cmdline=lambda: ["codex"], environ=os.environ.copy)
        patch.setattr("psutil.Process.parents", lambda _: [outside])
        assert "the agent codex ran it" in refusal("answer", asked, 1)
    with monkeypatch.context() as patch:
        patch.setattr("fleetward_collector.panes.servers.PaneServers.target", lambda *_: None)
        assert "is in no pane; answer it" in refusal("answer", number, 1)
    client.steer(None, paused=True)
    assert "acting is paused; `fleetward resume`" in refusal("answer", asked, 1)
    client.steer(None, paused=False, mode="observe")
    assert "the mode is observe" in refusal("answer", asked, 1)
    assert agent.keys() == ""


@pytest.mark.parametrize("fleet", [{}, {"store": {"content": "hashes"}}], indirect=True)
def test_a_message_is_typed_as_written_and_never_stored_with_its_secret(fleet, request):
    agent, text = fleet.start("idle"), f"Use PostgreSQL, with {SECRET}"
    asked = fleet.question(agent)
    assert "for a command" in refusal("send", agent.instance, "!rm -rf build")
    assert "no open instance" in refusal("send", "nobody", "hello")
    said("answer", asked, text)
    assert f"❯ {text}" in agent.screen()
    wait_until(lambda: fleet.client.status()[0]["activity"] == "working")
    assert "--interrupt" in refusal("send", agent.instance, "Stop")
    assert "the screen has changed" in refusal("answer", asked, "Use SQLite")

    tables = ("decisions", "incidents", "changes", "spans")
    stored = str([rows(fleet.client, f"FROM {table}") for table in tables])
    assert SECRET not in stored
    assert ("PostgreSQL" in stored) == (not request.node.callspec.params["fleet"])


def test_a_message_can_interrupt_a_turn(fleet):
    agent = fleet.start()
    said("send", "--interrupt", agent.instance, "Look at @orders.py")
    assert agent.keys() == "\x1b\x1b[200~Look at @orders.py \x1b[201~\r"


def test_status_shows_the_branch_of_a_worktree_and_the_time_in_state(fleet, tmux, tmp_path):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@t", "-C", tmp_path / "shop"]
    (tmp_path / "shop").mkdir()
    for words in ("init -b main", "commit --allow-empty -m first", "worktree add -b fix/tax ../w"):
        subprocess.run([*git, *words.split()], check=True, capture_output=True)
    (tmp_path / "w/.git").rename(tmux.socket.parent / ".git")  # the fake client works there
    fleet.start("idle")
    heading, row = said("status").splitlines()
    assert re.match(r"Instance +State +For .* Branch +Task", heading)
    assert re.search(r" \d+ s .* fix/tax ", row)
