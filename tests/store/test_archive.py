import random
import shutil

import pytest

from fleetward_collector.importing.files import read_batches
from fleetward_collector.mapper import Mapper
from fleetward_collector.otlp.from_json import decode_json
from fleetward_core.errors import FleetwardError
from fleetward_core.settings.intake import StoreSettings
from fleetward_store import retention
from fleetward_store.archive import DAY_S
from fleetward_store.database import Database
from fleetward_store.retention import retain
from fleetward_store.user_query import run_query
from fleetward_store.writer import Writer
from tests.support import Clock, otlp, wait_until
from tests.support.daemon import in_process, rows
from tests.support.intake import column

NOW = 20_000 * DAY_S + 3600  # 2024-10-04


@pytest.fixture
def store(tmp_path):
    folder = tmp_path / "it's [a] *home"
    folder.mkdir()
    with Database(folder / "fleetward.duckdb") as database:
        yield database


def calls(*days_ago, **values):
    spans = [otlp.tool_span(at=NOW - days * DAY_S, **values) for days in days_ago]
    batch = decode_json(otlp.traces(*spans)).batch
    Mapper().map_history(batch)
    return batch


def queried(database, sql="FROM spans ORDER BY id"):
    return run_query(database, sql)


def in_table(database):
    return database.select("spans").num_rows


def days(database):
    return [file.parent.name for file in database.archive.files("spans")]


def test_old_records_move_to_a_folder_for_each_day_and_queries_see_no_change(store):
    mapper = Mapper()
    for request in otlp.recorded("claude"):
        batch = otlp.decoded(*request).batch
        mapper.map(batch, NOW - 30 * DAY_S, lambda _: "unbound")
        Writer(store).write(batch)
    Writer(store).write(calls(9, 8, 8, 7, 0))
    tables = ("spans", "logs", "metrics", "events")
    before = [queried(store, f"FROM {table} ORDER BY id") for table in tables]
    types = queried(store, "DESCRIBE logs")

    retain(store, StoreSettings(), NOW)
    assert days(store) == ["date=2024-09-25", "date=2024-09-26", "date=2026-12-25"]
    assert [store.select(table).num_rows for table in tables] == [2, 0, 0, before[3].num_rows]
    assert [queried(store, f"FROM {table} ORDER BY id") for table in tables] == before
    assert queried(store, "DESCRIBE logs") == types


def test_a_senders_wrong_clock_does_not_age_a_record(store):
    batch = calls(400)
    batch.spans[0].received_at = NOW
    Writer(store).write(batch)
    retain(store, StoreSettings(), NOW)
    assert (in_table(store), days(store)) == (1, [])


def test_what_is_archived_is_not_stored_again(store):
    batch = calls(30, 20)
    assert Writer(store).write(batch) == 2
    retain(store, StoreSettings(), NOW)
    batch.extend(calls(30))
    assert (in_table(store), Writer(store).write(batch)) == (0, 1)


@pytest.mark.parametrize("step", ["write_file", "_delete_archived"])
@pytest.mark.parametrize("survived", [0, 1])
def test_a_pass_that_is_cut_short_loses_and_doubles_nothing(store, monkeypatch, step, survived):
    monkeypatch.setattr(retention, "_FILE_ROWS", 2)
    Writer(store).write(calls(30, 30, 30, 20, 0))
    before, real, turns = queried(store), getattr(retention, step), iter(range(survived))

    def dying(*arguments):
        if next(turns, None) is None:
            raise KeyboardInterrupt
        return real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(retention, step, dying)
        retain(store, StoreSettings(), NOW)
    draft = store.archive.day_folder("events", 20_000 - 30) / "00009.parquet.draft"
    draft.write_bytes(b"PAR1 and no more")
    assert queried(store) == before

    retain(store, StoreSettings(), NOW)
    assert (in_table(store), queried(store)) == (1, before)
    assert not draft.exists()
    batches = [batch for _, batch in read_batches([store.archive.folder], [])]
    assert sum(len(b.spans) for b in batches) == sum(len(b.events) for b in batches) == 4


def test_a_query_does_not_miss_rows_that_move_while_it_starts(store, monkeypatch):
    Writer(store).write(calls(30))
    real = type(store.archive).overlay

    def and_then_a_pass(*arguments):
        real(*arguments)
        retention._copy(store, "spans", 20_000 - 30, "true")
        retention._delete_archived(store, "spans", 20_000 - 30)

    monkeypatch.setattr(type(store.archive), "overlay", and_then_a_pass)
    assert (queried(store).num_rows, in_table(store)) == (1, 0)


def test_the_cap_moves_young_records_too_and_deletes_the_oldest_days(store):
    noise = random.Random(1)
    for age in (4, 3, 2, 1, 0.01):
        for _ in range(5):
            Writer(store).write(calls(age, noise=noise.randbytes(20_000).hex()))
    with store.cursor() as cursor:
        cursor.execute("INSERT INTO incidents (id) VALUES (1); CHECKPOINT")
    retain(store, StoreSettings(max_gb=600e3 / 1e9), NOW)
    assert (in_table(store), days(store)) == (0, ["date=2024-10-03", "date=2024-10-04"])
    assert sum(file.stat().st_size for file in store.archive.files()) <= 300e3
    assert queried(store).num_rows == 10
    assert [store.select(table).num_rows for table in ("events", "incidents")] == [20, 1]


def test_a_damaged_file_is_named_and_other_tables_can_still_be_read(store):
    Writer(store).write(calls(30))
    retain(store, StoreSettings(), NOW)
    [file] = store.archive.files("spans")
    file.write_bytes(b"damaged" * 10)
    with pytest.raises(FleetwardError, match=file.name):
        queried(store)
    assert queried(store, "FROM events").num_rows == 1
    shutil.rmtree(store.archive.folder)
    assert queried(store).num_rows == 0


def test_a_query_reaches_nothing_beside_the_archive(store):
    Writer(store).write(calls(30))
    retain(store, StoreSettings(), NOW)
    (store.archive.folder.parent / "token").write_text("private")
    beside = str(store.archive.folder / ".." / "token").replace("'", "''")
    with pytest.raises(FleetwardError, match="Permission"):
        queried(store, f"FROM read_text('{beside}')")


@pytest.mark.integration
def test_the_daemon_archives_by_itself(home):
    home.create()
    with Database(home.database) as database:
        Writer(database).write(calls(3, 0))
    with in_process(home, Clock(NOW), store={"archive_after_days": 2}) as (_, client):
        wait_until(
            lambda: rows(client, "FROM fleetward.main.spans SELECT count(*) n") == [{"n": 1}]
        )
        assert rows(client, "SELECT count(*) AS n FROM spans") == [{"n": 2}]
    with Database(home.database, read_only=True) as database:
        assert column(database, "SELECT count(*) FROM spans") == [1]
        assert queried(database).num_rows == 2
