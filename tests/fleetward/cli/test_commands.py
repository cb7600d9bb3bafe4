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
from prometheus_client.parser import text_string_to_metric_families

from fleetward.config import load_settings, setting_names
from fleetward_core.settings import Settings
from fleetward_terminal.launch import launch
from tests.support import Clock, otlp, wait_until
from tests.support.daemon import COMMAND, in_process
from tests.support.story import START

HOSTILE = "\x1b]0;title\x07\x1b[31m![x](http://127.0.0.1:9/a.png) | #(id) <b>"


def send_a_night(daemon):
    def chat(at):
        usage = {"gen_ai.usage.output_tokens": 100, "operation.cost": 1.25}
        return otlp.span("chat", at, "steady", **usage)

    loop = [otlp.tool_span(at=START - n, conversation="looper", tool=HOSTILE) for n in range(6)]
    otlp.send(daemon.port, "/v1/traces", otlp.traces(*loop, chat(START - 9), chat(START - 2)))
    web = otlp.span("", START - 30, "web") | {"name": "GET /cart", "attributes": []}
    otlp.send(daemon.port, "/v1/traces", otlp.traces(web, resource={"service.name": "shop"}))


def test_the_morning_after(home, cli):
    assert cli("status", "--line", "--check")[:2] == (4, "fleetward: not watching\n")
    clock = Clock(START)
    with in_process(home, clock) as (daemon, client):
        wait_until(lambda: cli("status", "--line", "--check")[:2] == (0, "0 instances\n"))
        send_a_night(daemon)
        wait_until(lambda: client.view("headline")["needs_you"])
        clock.now += 1
        line = "1 NEEDS YOU  ↻ 1 looping  ◉ 1 healthy\n"
        wait_until(lambda: cli("status", "--line", "--check")[:2] == (3, line))
        status, _, errors = cli("status")
        assert status == 0
        evidence = client.incidents()[0]["evidence"]
        assert "\x1b" not in evidence
        way_out = "fleetward explain 1, then ack 1"
        assert errors == [f"fleetward: #1 looper needs you (loop): {evidence}; {way_out}"]

        _, text, _ = cli("report", "--since", "1h30m")
        assert re.search(
            r"Needs you.*looper.*1 incident: 1 open.*\$2\.50, 200 tokens.*MTTD", text, re.S
        )
        assert "\x1b" not in text
        _, markdown, _ = cli("report", "--markdown")
        assert "![x]" in markdown
        assert not re.search(r"!\[|<b>|http", re.sub(r"(`+) .*? \1(?!`)", "", markdown))
        assert (
            len({row.count("|") for row in markdown.split("## ")[1].splitlines() if "|" in row})
            == 1
        )
        clock.now += 10
        recent = json.loads(cli("report", "--since", "5s", "--json")[1])
        assert (recent["spending"]["cost_usd"], len(recent["needs_you"])) == (None, 1)

        status, said, _ = cli("doctor")
        assert status == 0
        assert "looper, steady: seen through telemetry with no token" in said
        assert re.findall(r"the service (\w+) sent 1 record .* 'GET /cart'", said) == ["shop"]
        assert "the service test" not in said

        check_metrics(otlp.send(daemon.port, "/metrics", method="GET").content.decode())
        assert otlp.send(daemon.port, "/metrics", method="GET", Host="evil.test").status == 403

    stored = json.loads(cli("report", "--since", "2001-01-01", "--json")[1])
    assert (stored["is_watching"], stored["costliest"]) == (
        False,
        [{"instance": "steady", "cost_usd": 2.5}],
    )


def check_metrics(text):
    samples = {
        (sample.name.removeprefix("fleetward_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["instances", "looping"] == samples["incidents_total", "loop"] == 1
    assert (samples["needs_you",], samples["cost_usd_total",]) == (1, 2.5)
    assert (samples["kpi_target", "mttd"], samples["failing_parts",]) == (120, 0)
    assert samples["mttd_seconds",] > 0
    assert ("mttr_seconds",) not in samples
    assert "looper" not in text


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


def test_a_reader_that_has_left_is_no_fault(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reading, writing = os.pipe()
    os.close(reading)
    ended = subprocess.run([*COMMAND, "status", "--line"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (1, b"")


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    packages = set(re.findall(r"\| +(\w+)", imports))
    assert "typer" in packages
    assert not packages & {"pydantic", "rich", "polars", "duckdb", "pyarrow", "opentelemetry"}
