from concurrent.futures import wait

import duckdb
import pytest

from fleetward_collector.mapper import Mapper
from fleetward_collector.otlp.from_json import decode_json
from fleetward_core.errors import FleetwardError
from fleetward_store.database import Database
from fleetward_store.user_query import run_query
from fleetward_store.writer import Writer
from tests.support import otlp


def batch_of(*spans):
    batch = decode_json(otlp.traces(*spans)).batch
    Mapper().map_history(batch)
    return batch


def test_a_batch_that_cannot_be_stored_does_not_fail_its_neighbours(database):
    good, bad, writer = batch_of(otlp.tool_span()), batch_of(otlp.tool_span()), Writer(database)
    bad.spans[0].kind = "not a number"
    outcomes = [writer.submit(bad), writer.submit(good)]  # before it starts, so they are a group
    with writer:
        assert [outcome.exception() is None for outcome in outcomes] == [False, True]
    assert database.select("spans").num_rows == database.select("events").num_rows == 1


def newer(file):
    with Database(file) as database, database.transaction() as cursor:
        cursor.execute("INSERT INTO schema_version VALUES (999)")


def foreign(file):
    duckdb.connect(file).execute("CREATE TABLE recipes (name VARCHAR)").close()


def damaged(file):
    file.write_bytes(b"not a database" * 1000)


@pytest.mark.parametrize(
    ("make", "cause"),
    [(newer, "upgrade fleetward"), (foreign, "not a fleetward store"), (damaged, "cannot open")],
)
def test_a_store_that_cannot_be_used_is_named_and_left_as_it_is(tmp_path, make, cause):
    file = tmp_path / "store.duckdb"
    make(file)
    before = file.read_bytes()
    with pytest.raises(FleetwardError, match=cause):
        Database(file)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM events",
        "SELECT 1; DROP TABLE events",
        "COPY events TO '{folder}/out.csv'",
        "FROM read_text('{folder}/private.txt')",
        "ATTACH '{folder}/other.duckdb'",
        "SET enable_external_access = true",
        "SELECT nextval('event_order')",
        "SELEKT 1",
        "",
    ],
)
def test_a_query_can_read_the_store_and_do_nothing_else(database, tmp_path, sql):
    (tmp_path / "private.txt").write_text("private")
    Writer(database).write(batch_of(otlp.tool_span()))
    with pytest.raises(FleetwardError):
        run_query(database, sql.format(folder=tmp_path))
    assert run_query(database, "FROM events;").num_rows == 1
    assert [file.name for file in tmp_path.iterdir()] == ["private.txt"]


def test_an_endless_query_is_stopped(database):
    with pytest.raises(FleetwardError, match="stopped after"):
        run_query(database, "SELECT sum(hash(range)) FROM range(1e15::BIGINT)", time_limit_s=0.3)


def test_a_batch_that_may_wait_is_committed_with_the_first_that_may_not(database):
    with Writer(database) as writer:
        patient = writer.submit(batch_of(otlp.tool_span()), may_wait_s=600)
        assert not wait([patient], timeout=0.3).done
        writer.submit(batch_of(otlp.tool_span())).result(timeout=60)
        assert patient.done()
    assert database.select("spans").num_rows == 2


def test_large_batches_do_not_share_a_commit(database, monkeypatch):
    writer, commits = Writer(database), []
    monkeypatch.setattr(writer, "write", lambda batch: commits.append(len(batch.spans)))
    sizes = (2**24, 100, 100, 2**24, 100)
    committed = [writer.submit(batch_of(otlp.tool_span()), size=size) for size in sizes]
    with writer:
        wait(committed)
    assert commits == [1, 3, 1]
