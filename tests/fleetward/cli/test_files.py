"""`import`, `replay` and `screen`, and the reading commands with no daemon."""

import gzip
import json
import time

import pytest

from fleetward_models.replay.history import load_history
from tests.support import EXAMPLE_RUN, FIXTURES, otlp
from tests.support.daemon import fleetward, fleetward_json, in_process, refusal, rows

INCIDENT_KEYS = {"id", "instance", "kind", "detectors", "evidence", "onset_at", "detected_at"}
LINES = EXAMPLE_RUN.read_text().splitlines()


def test_replay_prints_incidents_and_stores_nothing(home):
    [incident] = fleetward_json("replay", EXAMPLE_RUN)
    assert incident.keys() >= INCIDENT_KEYS
    assert incident["kind"] == "loop"
    assert incident["onset_at"] < incident["detected_at"] < incident["resolved_at"]
    assert incident["detected_at"].endswith("Z")
    assert not home.path.exists()


@pytest.mark.parametrize(
    "content",
    [
        ("\ufeff" + "\r\n\r\n".join(LINES)).encode(),
        "\r\n".join(LINES).encode("utf-16"),
        gzip.compress("\n".join(LINES).encode()),
        "\n".join(json.dumps(json.loads(line), indent=2) for line in LINES).encode(),
        "\n".join(reversed(LINES + LINES)).encode(),
    ],
    ids=["bom and crlf", "utf-16", "gzip", "pretty", "doubled and reversed"],
)
def test_how_a_file_was_saved_changes_nothing(tmp_path, content):
    (tmp_path / "run.jsonl").write_bytes(content)
    history = load_history([tmp_path])
    assert history.problems == []
    expected = load_history([EXAMPLE_RUN]).events
    assert history.events.sort("occurred_at").rows() == expected.sort("occurred_at").rows() != []


@pytest.mark.integration
@pytest.mark.parametrize("command", ["import", "replay"])
def test_a_damaged_line_is_named_and_the_rest_is_read(tmp_path, command):
    file = tmp_path / "run.jsonl"
    file.write_text("\n".join([LINES[0], LINES[1][:40], *LINES[1:]]))
    result = fleetward(command, file)
    assert (result.returncode, "1 instance" in result.stdout) == (1, True)
    assert f"{file}:2: not valid JSON" in result.stderr


@pytest.mark.integration
def test_importing_twice_adds_nothing():
    assert "; 0 new" not in fleetward("import", EXAMPLE_RUN).stdout
    assert "; 0 new" in fleetward("import", EXAMPLE_RUN).stdout
    assert fleetward_json("status") == fleetward_json("incidents") == []
    [row] = fleetward_json("status", "--all")
    assert (row["state"], row["tool_calls"], row["cost_usd"]) == ("finished", 12, None)


@pytest.mark.integration
def test_a_running_daemon_imports_a_transcript_once_and_never_acts_on_it(home):
    with in_process(home, time.time) as (_, client):
        said = [fleetward("import", FIXTURES / "transcripts").stdout for _ in range(2)]
        assert ["; 0 new" in line for line in said] == [False, True]
        counts = [(row["tool_calls"], row["tool_failures"]) for row in client.status(True)]
        assert counts == [(4, 3)] * len(list((FIXTURES / "transcripts").glob("*.jsonl.gz")))
        assert rows(client, "SELECT DISTINCT origin FROM events") == [{"origin": "import"}]


@pytest.mark.integration
def test_reading_an_empty_home_makes_no_store(home):
    assert fleetward("kpis").stdout.count("no data") == 7
    assert "not running" in fleetward("status").stderr
    assert not home.database.exists()


@pytest.mark.integration
def test_a_query_gives_plain_json():
    sql = """SELECT TIMESTAMPTZ '2030-01-02 04:00:00+01' AS t, sum(range) AS n, 1.5 AS n,
             'nan'::DOUBLE AS x, INTERVAL 2 MINUTE AS i, [{a: 1}] AS l FROM range(4)"""
    assert fleetward_json("query", sql) == [
        {"t": "2030-01-02T03:00:00Z", "n": 6, "n_": 1.5, "x": None, "i": 120, "l": [{"a": 1}]}
    ]


@pytest.mark.integration
def test_a_query_shows_nanoseconds():
    [row] = fleetward_json("query", "SELECT [make_timestamp_ns(1700000000123456789)] AS t")
    assert row == {"t": ["2023-11-14T22:13:20.123456789Z"]}


@pytest.mark.integration
def test_an_agents_text_is_printed_and_not_obeyed(tmp_path):
    hostile = "[red]x[/red] \x1b]0;title\x07 :smile:"
    span = otlp.tool_span(conversation=hostile) | {"name": hostile}
    (tmp_path / "run.json").write_text(json.dumps(otlp.traces(span)))
    fleetward("import", tmp_path)
    for command in (["status", "--all"], ["query", "SELECT name FROM spans"]):
        shown = fleetward(*command).stdout
        assert "[red]x[/red]  ]0;title  :smile:" in shown


@pytest.mark.integration
def test_screen_prints_how_a_capture_is_read():
    file = FIXTURES / "screens/gemini/waiting_model_68s.ansi"
    assert fleetward_json("screen", file, "--command", "node") == {
        "agent": "gemini",
        "activity": "working",
        "safe_to_type": False,
        "safe_to_interrupt": True,
    }


@pytest.mark.integration
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["replay", "nowhere"], "nowhere: no such file"),
        (["screen", "nowhere", "--command", "claude"], "cannot read nowhere"),
        (["screen", EXAMPLE_RUN, "--command", "claude", "--cursor", "3"], "--cursor takes X,Y"),
        (["query", "SELECT nope FROM events"], '"nope" not found'),
        (["approve", "1"], "daemon is not running"),
        (["--config", "nowhere", "up"], "cannot read nowhere"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(arguments, cause):
    assert cause in refusal(*arguments)


@pytest.mark.integration
def test_detecting_on_import_stores_incidents_to_review_and_to_export_as_labels(tmp_path):
    assert "1 incident; 1 new" in fleetward("import", "--detect", EXAMPLE_RUN).stdout
    assert "1 incident; 0 new" in fleetward("import", "--detect", EXAMPLE_RUN).stdout
    assert fleetward("review", 1, "right").returncode == 0
    assert fleetward("labels").stdout.splitlines()[1].startswith("fix-the-tax-rate,loop,")

    fleetward("export", tmp_path / "out")
    [stored], [again] = fleetward_json("incidents"), fleetward_json("replay", tmp_path / "out")
    assert (stored["decisions"], stored["detected_at"]) == ([], again["detected_at"])
