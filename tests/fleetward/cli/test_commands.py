"""The commands that a person uses from day to day."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import time
import tomllib

import pytest

from fleetward.config import load_settings, setting_names
from fleetward_core.settings import Settings
from tests.support import wait_until
from tests.support.daemon import COMMAND, in_process
from tests.support.launch import launch


@pytest.mark.integration
def test_watch_and_attach_in_a_terminal(home, tmux, cli):
    def terminal(name, *arguments, **variables):
        command = [
            "env",
            "LINES=20",
            "COLUMNS=120",
            *(f"{k}={v}" for k, v in variables.items()),
            *COMMAND,
            *arguments,
        ]
        tmux.run(["new-session", "-d", "-x", "120", "-y", "20", "-s", name, shlex.join(command)])
        return lambda *flags: tmux.run(["capture-pane", "-p", *flags, "-t", f"={name}:"])

    agent = [sys.executable, "-m", "fleetward.demo.agent", "Tidy the cellar", "--fault", "hang"]
    with in_process(home, time.time, tmux_socket=tmux.socket) as (daemon, _):
        launch(tmux, home, daemon.port, agent, "cellar")
        plain = terminal("plain", "status", "--watch", NO_COLOR=1)
        coloured = terminal("coloured", "status", "--watch", NO_COLOR="")
        visitor = terminal("visitor", "attach", "cellar", TMUX="/elsewhere,1,0")
        wait_until(lambda: re.search(r"cellar +active", plain()))
        wait_until(lambda: "\x1b[32m" in coloured("-e"))
        assert not re.search(r"\x1b\[3[0-7]m", plain("-e"))
        wait_until(lambda: "Tidy the cellar" in visitor())
        wait_until(lambda: "cellar: pane, telemetry or transcript, tool calls" in cli("doctor")[1])
        assert "no pane on this host holds" in cli("attach", "not UTF-8 \udcff")[2][0]

        asked = {"_FLEETWARD_COMPLETE": "complete_bash", "COMP_WORDS": "fleetward attach ce"}
        environment = os.environ | asked | {"COMP_CWORD": "2"}
        # It offers nothing rather than wait for a busy daemon.
        wait_until(lambda: subprocess.check_output(COMMAND, env=environment) == b"cellar\n")
    wait_until(lambda: "not watching" in plain())


@pytest.mark.integration
def test_doctor_goes_on_after_a_problem_and_names_each(home, cli, monkeypatch):
    home.create()
    home.database.write_text("not a database")
    monkeypatch.setenv("PATH", "")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        home.config.write_text(f"port = {taken.getsockname()[1]}\ngrpc_port = 0\ndashboard = false")
        status, printed, _ = cli("doctor", "--json")
    problems = [row["finding"] for row in json.loads(printed) if row["level"] == "problem"]
    assert status == 1
    for found, wanted in zip(
        problems, ("tmux is not", "another program", "move it aside"), strict=True
    ):
        assert wanted in found


def test_the_commented_default_explains_every_setting_and_holds_its_default(home, cli, monkeypatch):
    monkeypatch.delenv("FLEETWARD_ACT__KEEP_AWAKE")
    text = cli("config", "--default")[1]
    assert len(re.findall(r"^## .*\n# \w+ =", text, re.M)) == len(setting_names())
    home.create()
    for content in (text, re.sub(r"^# (\w+ = .)", r"\1", text, flags=re.M)):
        home.config.write_text(content)
        assert load_settings(home) == Settings()
    assert "stuck_s" in tomllib.loads(content)["detect"]


def test_the_settings_in_effect_can_be_read_back_and_show_no_secret(home, cli, monkeypatch):
    home.create()
    home.config.write_text('[[instances]]\nmatch = "a \\"b\\"*"\ndetect = {stuck_s = 400}\n')
    monkeypatch.setenv("FLEETWARD_TICK_S", "1.5")
    settings, text = load_settings(home), cli("config")[1]
    assert "tick_s = 1.5  # changed" in text
    assert Settings(**tomllib.loads(text)) == settings
    monkeypatch.setenv("FLEETWARD_NOTIFY__URLS", "json://hunter2@127.0.0.1")
    assert "hunter2" not in cli("config")[1] + cli("config", "--json")[1]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("statsu", 2, "Did you mean 'status'"),
        ("status --wach", 2, "see `fleetward status --help`"),
        ("mode yolo", 2, "'observe'"),
        ("approve", 2, "Missing argument"),
        ("approve 1", 1, "start `fleetward up`"),
        ("status --watch", 1, "needs a terminal"),
        ("report --since soon", 1, "such as 90m"),
        ("report --since 2999-01-01", 1, "in the past"),
        ("config --config nowhere.toml", 1, "cannot read nowhere.toml"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, status, words):
    ended, printed, [line] = cli(*arguments.split())
    assert (ended, printed) == (status, "")
    assert words in line


def test_a_fault_of_our_own_gets_one_line_and_its_traceback_is_kept(home, cli, monkeypatch):
    monkeypatch.setattr("fleetward.config_text.effective", lambda *_: 1 / 0)
    status, _, [line] = cli("config")
    assert (status, "ZeroDivisionError" in line) == (1, True)
    assert "Traceback" in (home.path / "last-fault.txt").read_text()


@pytest.mark.integration
def test_a_reader_that_has_left_is_no_fault(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reading, writing = os.pipe()
    os.close(reading)
    ended = subprocess.run([*COMMAND, "status", "--line"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (1, b"")


@pytest.mark.integration
def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    packages = set(re.findall(r"\| +(\w+)", imports))
    assert "typer" in packages
    assert not packages & {"pydantic", "rich", "polars", "duckdb", "pyarrow", "opentelemetry"}
