"""Data that each release wrote opens whole. record_data.py says how it was made."""

import json
import subprocess
import sys
import tarfile
from operator import attrgetter, itemgetter
from pathlib import Path

import pytest

import fleetward
from fleetward_core.events import digest
from tests.support import RELEASES, Clock, wait_until
from tests.support.daemon import in_process, rows
from tests.support.scenario import START


def expected_of(release):
    with tarfile.open(release / "data.tar.xz") as tar:
        return json.load(tar.extractfile("./expected.json"))


EXPECTED = {release: expected_of(release) for release in RELEASES}
each_release = pytest.mark.parametrize("release", RELEASES, ids=attrgetter("name"))


def each_answer(section, is_wanted=lambda words: True):
    return pytest.mark.parametrize(
        ("release", "words", "released"),
        [
            pytest.param(release, words, answer, id=" ".join([release.name, *words]))
            for release, expected in EXPECTED.items()
            for words, answer in expected.get(section, ())
            if is_wanted(words)
        ],
    )


@pytest.fixture(autouse=True)
def data(release, home, monkeypatch):
    """Makes the release's home folder this test's, with its other files in the working folder."""
    with tarfile.open(release / "data.tar.xz") as tar:
        tar.extractall(home.path.parent, filter="data")
    monkeypatch.chdir(home.path.parent)
    Path("home").rename(home.path)
    Path("home").symlink_to(home.path)


def only_keys_of(released, current):
    """`current` without the keys that it has added."""
    if isinstance(released, dict) and isinstance(current, dict):
        return {key: only_keys_of(released[key], current[key]) for key in released}
    if isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        return list(map(only_keys_of, released, current))
    return current


def keys_in(value, path=()):
    if isinstance(value, list):
        for each in value:
            yield from keys_in(each, path)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield (*path, key)
            yield from keys_in(each, (*path, key))


@each_answer("answers", lambda words: words[0] == "replay")
def test_a_replay_finds_the_incidents_that_the_release_found(cli, words, released):
    """It may find more, and it words their evidence anew."""
    status, output, errors = cli(*words, "--json")
    assert status == 0, errors
    facts = itemgetter("instance", "kind", "onset_at", "detected_at", "closed_at", "outcome")
    found = json.loads(output)
    assert set(map(facts, released)) <= set(map(facts, found))
    assert released[0].keys() <= found[0].keys()


@each_answer("answers", lambda words: words[0] != "replay")
def test_a_command_reads_what_the_release_read(cli, words, released):
    status, output, errors = cli(*words, "--json")
    assert status == 0, errors
    current = json.loads(output)
    if words == ["models", "list"]:  # the first is the shipped model, which a release fits anew
        released, current = released[1:], current[1:]
    assert released
    assert only_keys_of(released, current) == released


@each_answer("keys")
def test_a_command_prints_every_key_that_the_release_printed(cli, words, released):
    status, output, errors = cli(*words, "--json")
    assert status == 0, errors
    assert set() < set(keys_in(released)) <= set(keys_in(json.loads(output)))


@each_release
def test_the_model_gives_the_same_scores(release):
    scores = fleetward.features("slow-run.jsonl")["score"].to_list()
    assert scores == pytest.approx(EXPECTED[release]["scores"])


@each_release
@pytest.mark.integration
def test_a_resumed_run_skips_every_stage_that_the_release_completed(cli, release):
    def transitions():
        return json.loads(cli("stages", "--history", "--json")[1])

    before = transitions()
    script = [sys.executable, Path(__file__).with_name("pipeline.py"), "none", release.name]
    result = subprocess.run(script, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == ["last"]
    added = transitions()[len(before) :]
    assert {row["run_id"] for row in added} == {before[0]["run_id"]}
    completed = sum(row["state"] == "completed" for row in before)
    assert [row["state"] for row in added] == [*completed * ["skipped"], "started", "completed"]


@each_release
@pytest.mark.integration
def test_a_daemon_carries_on_from_the_store_and_the_boards_state(home, release):
    def state_file(project):
        return home.path / "board" / f"{digest(project / 'tasks.md') % 2**64:016x}.json"

    # The file is named after the project's path, and the project is somewhere else now.
    project = Path("project").resolve()
    file = state_file(Path("/tmp/release/project")).rename(state_file(project))
    released = json.loads(file.read_text())
    with (project / "tasks.md").open("a") as tasks:
        tasks.write("\n### task-4\n- Status: pending\n- Dependencies: task-2\n")

    clock = Clock(START + 3600)
    with in_process(home, clock, mode="observe", board={"project": project}) as (_, client):
        wait_until(lambda: "task-4" in file.read_text())
        incidents = rows(client, "SELECT id, kind FROM incidents ORDER BY id")

    current = json.loads(file.read_text())
    assert only_keys_of(released["traces"], current["traces"]) == released["traces"]
    assert set(current["takers"]) == set(released["takers"]) == {"coder"}
    [listed] = (answer for words, answer in EXPECTED[release]["answers"] if words == ["incidents"])
    stored = sorted((row["id"], row["kind"]) for row in listed)
    assert [(row["id"], row["kind"]) for row in incidents[: len(stored)]] == stored
