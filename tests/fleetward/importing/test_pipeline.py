"""An import gives the same store on any number of cores, and reads only what has changed."""

import os

import pytest

from fleetward.cli.importing import import_
from fleetward.importing import pipeline, reading
from fleetward.importing.pipeline import Import
from fleetward_collector.importing.files import read_batches
from fleetward_collector.importing.groups import file_groups
from fleetward_core.settings import Settings
from fleetward_models.forests.shipped import shipped_model
from fleetward_store.database import Database
from fleetward_store.writer import store_batch
from tests.support import EXAMPLE_RUN, FIXTURES
from tests.support.claude_history import write_session

LOOP = ["ls", *["make"] * 6]
TRANSCRIPTS = sorted(
    file
    for folder in ("runs", "transcripts")
    for file in (FIXTURES / folder).rglob("*.jsonl.gz")
    if "telemetry" not in file.name
)


def load(paths, settings=None, detect=True):
    model = shipped_model() if detect else None
    return Import(settings or Settings(), None, model).run(paths, lambda share: None)


def stored(database):
    queries = ("SELECT * EXCLUDE (seq) FROM events ORDER BY id", "FROM logs ORDER BY id")
    return [database.read(sql).to_pylist() for sql in queries]


@pytest.mark.integration
def test_workers_store_what_one_stream_would(home, monkeypatch):
    files = [*TRANSCRIPTS, write_session("a", LOOP), write_session("b", LOOP)]
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(reading, "_PART_BYTES", 1)
    monkeypatch.setattr(reading, "_WORTH_A_WORKER", 1)
    monkeypatch.setattr(reading, "_LARGEST_FOR_WORKER", 5000)
    sizes = [group.size for group in file_groups(files, ())]
    assert min(sizes) < reading._LARGEST_FOR_WORKER < max(sizes)
    result = load(files)
    assert (result.files, result.new_incidents >= 2) == (len(files), True)
    with Database(None) as expected, Database(home.database) as found:
        for _, batch in read_batches(files, []):
            store_batch(expected, batch)
        assert stored(found) == stored(expected)


def test_a_conversation_is_grouped_with_its_subagents_and_telemetry_with_everything():
    for name, sizes in (("claude-subagent-stopped", [2]), ("codex-subagent-fork", [2, 1])):
        groups = file_groups([file for file in TRANSCRIPTS if name in file.parts], ())
        assert [len(group.files) for group in groups] == sizes
    [everything] = file_groups([*TRANSCRIPTS, EXAMPLE_RUN], ())
    assert (everything.conversation, len(everything.files)) == (None, len(TRANSCRIPTS) + 1)


def test_detecting_in_several_sets_finds_each_incident_once(monkeypatch):
    monkeypatch.setattr(reading, "_PART_BYTES", 1)
    monkeypatch.setattr(pipeline, "EVENTS_DETECTED_TOGETHER", 1)
    result = load([write_session(name, LOOP) for name in "ab"])
    assert (result.incidents, result.new_incidents) == (2, 2)


def test_a_second_import_reads_only_the_conversation_that_has_grown(capsys):
    write_session("same", LOOP)
    write_session("grown", ["ls"])
    import_()
    capsys.readouterr()
    write_session("grown", LOOP)
    import_()
    said = capsys.readouterr().out
    assert "Skipped 1 unchanged conversation" in said
    assert "of 1 instance from 1 file" in said
    assert "2 of 2 runs went wrong" in said


def test_a_conversation_is_read_again_if_the_result_could_differ(home):
    files = [write_session("a", LOOP)]
    assert load(files, detect=False).new_records
    assert load(files).new_incidents == 1
    assert load(files).unchanged == load(files, detect=False).unchanged == 1
    assert load(files, Settings(detect={"error_repeats": 3})).unchanged == 0
    home.database.unlink()
    assert load(files, detect=False).new_records
    home.imported.write_text("{")
    assert (load(files).files, load(files).files) == (1, 0)


def test_a_damaged_line_is_reported_at_every_import():
    file = write_session("a", LOOP)
    file.write_text(f"{file.read_text()}{{half\n")
    assert [len(load([file], detect=False).outcomes[file].faults) for _ in range(2)] == [1, 1]
