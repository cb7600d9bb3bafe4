"""examples/three_stages.py, against a real daemon."""

import json
import signal
import subprocess
import sys
import time

import pytest

from fleetward import Pipeline
from tests.support import EXAMPLE_RUN, wait_until
from tests.support.daemon import in_process, rows

SPANS = """
    SELECT attributes ->> 'fleetward.stage.name' AS stage,
        attributes ->> 'fleetward.stage.state' AS state
    FROM spans WHERE name LIKE 'fleetward.stage %' ORDER BY started_at
"""


def health(client):
    return json.loads(client.request("GET", "stages"))


@pytest.mark.integration
def test_three_stages_survive_a_flaky_one_a_timeout_and_a_kill(home, tmp_path, cli):
    def run(*flags):
        command = [sys.executable, EXAMPLE_RUN.with_name("three_stages.py"), tmp_path, *flags]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    with in_process(home, time.time, tick_s=2, pane_poll_s=15) as (_, client):
        assert health(client) == []
        first = run()
        assert first.returncode == -signal.SIGKILL, first.stderr
        assert first.stdout.split() == [*["fetching"] * 3, *["counting"] * 2, "publishing"]
        assert [row["health"] for row in health(client)] == ["healthy", "healthy", "degraded"]

        second = run("--resume")
        assert (second.returncode, second.stderr) == (0, "")
        said, report = second.stdout.splitlines()
        assert (said, json.loads(report)) == ("publishing", {"the": 3, "fleet": 2})

        keys = ("stage", "health", "attempts", "failures", "timeouts", "interruptions")
        assert [tuple(map(row.get, keys)) for row in health(client)] == [
            ("fetch", "healthy", 3, 2, 0, 0),
            ("count", "healthy", 2, 1, 1, 0),
            ("Publish", "healthy", 2, 0, 0, 1),
        ]
        wait_until(lambda: len(rows(client, SPANS)) >= 7)
        assert [" ".join(row.values()) for row in rows(client, SPANS)] == [
            *["fetch failed", "fetch failed", "fetch completed"],
            *["count timed_out", "count completed", "Publish interrupted", "Publish completed"],
        ]
        assert client.status() == client.incidents() == []

    history = [row["state"] for row in json.loads(cli("stages", "words", "--history", "--json")[1])]
    assert history[-6:] == ["started", "interrupted", "skipped", "skipped", "started", "completed"]
    assert "the server hung up" in cli("stages")[1]


@pytest.mark.integration
def test_the_api_shows_a_stages_error_without_its_secrets(home):
    with in_process(home, time.time, tick_s=60, pane_poll_s=15) as (_, client):
        with pytest.raises(ValueError):
            Pipeline("leaky").run(int, "password=hunter2hunter2")
        assert "hunter2" not in health(client)[-1]["last_error"]


def test_an_unknown_pipeline_is_refused(pipeline, cli):
    pipeline.run(int, "1")
    status, _, [line] = cli("stages", "other")
    assert status == 1 and "no pipeline 'other'" in line


@pytest.mark.integration
def test_the_stages_own_spans_are_children_of_the_attempt_in_the_programs_own_tracing():
    program = """
import fleetward
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export

def line(span):
    return f"{span.name},{span.context.span_id},{span.parent and span.parent.span_id}\\n"

def work():
    trace.get_tracer("app").start_span("query").end()

provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter(formatter=line)))
trace.set_tracer_provider(provider)
with trace.get_tracer("app").start_as_current_span("job"):
    fleetward.Pipeline("p").run(work)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    query, attempt, job = (line.split(",") for line in output.splitlines())
    assert (attempt[0], query[2], attempt[2]) == ("fleetward.stage work", attempt[1], job[1])
