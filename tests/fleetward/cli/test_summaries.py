"""What `status`, `report`, `doctor` and `/metrics` show after a night with one looping agent."""

import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

import fleetward
from fleetward_core.home import Home
from tests.support import Clock, otlp, wait_until
from tests.support.daemon import in_process
from tests.support.scenario import START

HOSTILE = "\x1b]0;title\x07\x1b[31m![x](http://127.0.0.1:9/a.png) | #(id) <b>"


def send_a_night(daemon):
    def chat(at):
        usage = {"gen_ai.usage.output_tokens": 100, "operation.cost": 1.25}
        return otlp.span("chat", at, "steady", **usage)

    loop = [otlp.tool_span(at=START - n, conversation="looper", tool=HOSTILE) for n in range(6)]
    otlp.send(daemon.port, "/v1/traces", otlp.traces(*loop, chat(START - 9), chat(START - 2)))
    web = otlp.span("", START - 30, "web") | {"name": "GET /cart", "attributes": []}
    otlp.send(daemon.port, "/v1/traces", otlp.traces(web, resource={"service.name": "shop"}))


@pytest.fixture(scope="module")
def shared_daemon(tmp_path_factory):
    folder, clock = tmp_path_factory.mktemp("night"), Clock(START)
    home = Home(folder / "fleetward")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))  # the `home` fixture is not yet in effect
        with in_process(home, clock) as (daemon, client):
            send_a_night(daemon)
            wait_until(lambda: client.view("headline")["needs_you"])
            clock.now += 1
            yield home, daemon


@pytest.fixture
def daemon(shared_daemon, home, monkeypatch):
    """Points the commands at the shared daemon."""
    shared_home, running = shared_daemon
    monkeypatch.setenv("FLEETWARD_HOME", str(shared_home.path))
    return running


def test_the_status_line_says_when_nothing_watches(cli):
    assert cli("status", "--line", "--check")[:2] == (4, "fleetward: not watching\n")


@pytest.mark.integration
def test_the_status_line_counts_states_and_what_needs_you(daemon, cli):
    line = "1 NEEDS YOU  ↻ 1 looping  ◉ 1 healthy\n"
    wait_until(lambda: cli("status", "--line", "--check")[:2] == (3, line))


@pytest.mark.integration
def test_status_names_the_commands_that_answer_an_incident(daemon, cli):
    status, _, errors = cli("status")
    assert status == 0
    evidence = json.loads(cli("incidents", "--json")[1])[0]["evidence"]
    assert "\x1b" not in evidence
    way_out = "fleetward explain 1, then ack 1"
    assert errors == [f"fleetward: #1 looper needs you (loop): {evidence}; {way_out}"]


@pytest.mark.integration
def test_a_report_has_every_section_and_no_terminal_escape(daemon, cli):
    _, text, _ = cli("report", "--since", "1h30m")
    assert re.search(
        r"Needs you.*looper.*1 incident: 1 open.*\$2\.50, 200 tokens.*MTTD", text, re.S
    )
    assert "\x1b" not in text


@pytest.mark.integration
def test_a_markdown_report_keeps_agents_text_in_code_spans(daemon, cli):
    _, markdown, _ = cli("report", "--markdown")
    assert "![x]" in markdown
    assert not re.search(r"!\[|<b>|http", re.sub(r"(`+) .*? \1(?!`)", "", markdown))
    rows = [row for row in markdown.split("## ")[1].splitlines() if "|" in row]
    assert len({row.count("|") for row in rows}) == 1


@pytest.mark.integration
def test_a_short_period_leaves_out_earlier_cost_but_not_what_needs_you(daemon, cli):
    recent = json.loads(cli("report", "--since", "0.5s", "--json")[1])
    assert (recent["spending"]["cost_usd"], len(recent["needs_you"])) == (None, 1)


@pytest.mark.integration
def test_doctor_names_unbound_agents_and_unrecognised_services(daemon, cli):
    status, said, _ = cli("doctor")
    assert status == 0
    assert "looper, steady: seen through telemetry with no token" in said
    assert re.findall(r"the service (\w+) sent 1 record .* 'GET /cart'", said) == ["shop"]
    assert "the service test" not in said


@pytest.mark.integration
def test_metrics_refuse_a_foreign_host_name(daemon):
    assert otlp.send(daemon.port, "/metrics", method="GET", Host="evil.test").status == 403


@pytest.mark.integration
def test_metrics_give_the_figures_and_name_no_instance(daemon):
    text = otlp.send(daemon.port, "/metrics", method="GET").content.decode()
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
    assert samples["usage_cost_usd_total", "test", "", ""] == 2.5
    assert samples["usage_incidents_total", "test", "loop", "", ""] == 1
    assert "looper" not in text


@pytest.mark.integration
def test_frames_come_from_a_running_daemon(daemon):
    assert fleetward.query("SELECT sum(output_tokens) FROM events").item() == 200
    assert set(fleetward.features()["instance"]) == {"looper", "steady"}


@pytest.mark.integration
def test_a_report_reads_the_store_after_the_daemon_has_stopped(home, cli):
    with in_process(home, Clock(START)) as (daemon, _):
        wait_until(lambda: cli("status", "--line", "--check")[:2] == (0, "0 instances\n"))
        send_a_night(daemon)
    stored = json.loads(cli("report", "--since", "2001-01-01", "--json")[1])
    assert (stored["is_watching"], stored["costliest"]) == (
        False,
        [{"instance": "steady", "cost_usd": 2.5, "client": "test", "role": None}],
    )
