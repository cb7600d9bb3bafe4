import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fleetward_collector.importing.files import read_batches
from fleetward_collector.mapper import Mapper
from fleetward_core.errors import FleetwardError
from fleetward_core.events import Origin
from fleetward_core.records import Batch
from fleetward_core.settings.intake import StoreSettings
from fleetward_store.database import Database
from fleetward_store.export import export_store
from fleetward_store.retention import retain
from fleetward_store.writer import Writer
from tests.support import otlp
from tests.support.daemon import fleetward_json, in_process, refusal
from tests.support.scenario import START

TABLES = ("spans", "logs", "metrics", "events")


def turn():
    whole, mapper = Batch(), Mapper()
    for request in otlp.recorded("claude"):
        batch = otlp.decoded(*request).batch
        mapper.map(batch, START + 0.123456, lambda _: Origin.BOUND)
        whole.extend(batch)
    return whole


def read(path, problems=None):
    whole, found = Batch(), [] if problems is None else problems
    for _, batch in read_batches([path], found):
        whole.extend(batch)
    assert problems is not None or found == []
    return whole


def contents(database):
    return [
        database.read(f"SELECT COLUMNS(lambda c: c NOT IN ('seq', 'origin')) FROM {t} ORDER BY id")
        for t in TABLES
    ]


@pytest.fixture
def exported(database, tmp_path):
    Writer(database).write(turn())
    export_store(database, tmp_path / "out")
    return tmp_path / "out"


@pytest.mark.parametrize("source", ["export", "export with the archive", "archive"])
def test_what_is_read_back_stores_the_same_rows(database, tmp_path, source):
    with Database(tmp_path / "fleetward.duckdb") as original:
        Writer(original).write(turn())
        before = contents(original)
        if "archive" in source:
            retain(original, StoreSettings(), START + 30 * 86_400)
            assert original.select("logs").num_rows == 0
        export_store(original, tmp_path / "export")
        batch = read(tmp_path / source.split()[0])
        assert Writer(original).write(batch) == 0
    Writer(database).write(batch)
    assert all(table.num_rows for table in before)
    assert contents(database) == before


def test_events_come_back_as_imported_so_that_they_lead_to_no_action(exported):
    assert {event.origin for event in read(exported).events} == {Origin.IMPORT}


def test_our_files_are_known_by_their_content(exported, tmp_path):
    renamed = (exported / "events.parquet").rename(tmp_path / "anything")
    (tmp_path / "other").mkdir()
    pq.write_table(pa.table({"id": [1]}), tmp_path / "other" / "spans.parquet")
    problems = []
    assert (bool(read(renamed).events), read(tmp_path / "other", problems)) == (True, Batch())
    assert "no file in it" in problems[0]


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-100])


def newer(file):
    marks = {"fleetward.format": "3", "fleetward.table": "logs"}
    pq.write_table(pq.read_table(file).replace_schema_metadata(marks), file)


def blanked(file):
    table = pq.read_table(file)
    pq.write_table(table.set_column(0, "id", pa.nulls(len(table), pa.int64())), file)


@pytest.mark.parametrize(
    ("spoil", "cause"), [(cut_short, "cut short"), (newer, "upgrade"), (blanked, "id is missing")]
)
def test_a_file_that_cannot_be_read_is_named_and_the_rest_is_read(exported, spoil, cause):
    spoil(exported / "logs.parquet")
    problems = []
    batch = read(exported, problems)
    [problem] = problems
    assert "logs.parquet" in problem
    assert cause in problem
    assert (batch.logs, len(batch.spans)) == ([], len(turn().spans))


def test_an_export_that_fails_leaves_nothing_that_looks_like_one(database, tmp_path):
    (tmp_path / "spans.parquet.draft").symlink_to(tmp_path / "gone" / "file")
    with pytest.raises(FleetwardError, match="cannot export to"):
        export_store(database, tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.integration
def test_the_command_works_with_and_without_a_daemon_and_overwrites_nothing(home, tmp_path):
    with in_process(home, time.time) as (daemon, _):
        otlp.send(daemon.port, "/v1/traces", otlp.traces(otlp.tool_span(), otlp.tool_span()))
        assert fleetward_json("export", tmp_path / "live")["spans"] == 2
        assert "exists already" in refusal("export", "live", cwd=tmp_path)
    assert fleetward_json("export", tmp_path / "stopped").keys() >= {"incidents", "decisions"}
    live, stopped = (pq.read_table(tmp_path / n / "spans.parquet") for n in ("live", "stopped"))
    assert (live.num_rows, live) == (2, stopped)
