"""The archive on a real S3 server."""

from itertools import count

import pytest
from pydantic import ValidationError

from fleetward_collector.importing.files import read_batches
from fleetward_core.errors import FleetwardError
from fleetward_core.settings.intake import StoreSettings
from fleetward_core.settings.s3 import S3Settings
from fleetward_store import retention
from fleetward_store.archive import DAY_S
from fleetward_store.database import Database
from fleetward_store.export import export_store
from fleetward_store.retention import retain
from fleetward_store.user_query import run_query
from fleetward_store.writer import Writer
from tests.store.test_archive import NOW, calls, in_table, queried
from tests.support import EXAMPLE_RUN, Clock, wait_until
from tests.support.daemon import fleetward_json, in_process, rows
from tests.support.servers import free_ports, seaweedfs

_prefixes = count()


@pytest.fixture(scope="module")
def access(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("s3"), "fleet") as (settings, _):
        yield settings


@pytest.fixture
def s3(access):
    return S3Settings(url=f"s3://fleet/it's host {next(_prefixes)}/", **access)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "fleetward.duckdb"


@pytest.mark.integration
def test_rows_move_to_the_bucket_and_queries_and_exports_see_no_change(file, s3, tmp_path):
    with Database(file, s3=s3) as store:
        Writer(store).write(calls(9, 8, 8, 0))
        before, types = queried(store), queried(store, "DESCRIBE spans")
        retain(store, StoreSettings(), NOW)

        assert (in_table(store), store.archive.files()) == (1, [])
        assert [str(name.parent) for name in store.archive.bucket.files("spans")] == [
            "spans/date=2024-09-25",
            "spans/date=2024-09-26",
        ]
        assert (queried(store), queried(store, "DESCRIBE spans")) == (before, types)
        twice = "FROM spans JOIN spans b USING (id) WHERE b.occurred_at < '2024-09-26'"
        assert queried(store, twice).num_rows == 1
        assert export_store(store, tmp_path / "out")["spans"] == 4
        with pytest.raises(FleetwardError):
            run_query(store, f"FROM '{s3.endpoint}/fleet/ready.parquet'")


@pytest.mark.integration
def test_files_from_before_the_bucket_are_still_read_and_no_row_is_doubled(file, s3, monkeypatch):
    early, late = calls(9), calls(9, 8)
    with Database(file) as store:
        Writer(store).write(early)
        retain(store, StoreSettings(), NOW)
    with Database(file, s3=s3) as store:
        Writer(store).write(late)
        before = queried(store)
        with monkeypatch.context() as patch:
            patch.setattr(retention, "_delete_archived", lambda *_: None)  # as if it had crashed
            retain(store, StoreSettings(), NOW)
        assert (in_table(store), queried(store)) == (2, before)
        retain(store, StoreSettings(), NOW)
        Writer(store).write(late)
        assert queried(store) == before
        retain(store, StoreSettings(), NOW)
        assert (in_table(store), queried(store), before.num_rows) == (0, before, 3)


@pytest.mark.integration
@pytest.mark.parametrize("fault", ["endpoint", "secret_key", "url"])
def test_with_no_usable_bucket_rows_stay_until_there_is_one(file, s3, fault):
    wrong = {
        "endpoint": f"http://127.0.0.1:{free_ports(1)[0]}",
        "secret_key": "another",
        "url": "s3://No_Such_Bucket",
    }
    with Database(file, s3=S3Settings(**s3.model_dump() | {fault: wrong[fault]})) as store:
        Writer(store).write(calls(9))
        with pytest.raises(FleetwardError, match=r"cannot (list|write to) s3://"):
            retain(store, StoreSettings(), NOW)
        assert Writer(store).write(calls(9)) == 1
        assert (in_table(store), queried(store, "FROM events").num_rows) == (2, 2)
    with Database(file, s3=s3) as store:
        retain(store, StoreSettings(), NOW)
        assert (in_table(store), queried(store).num_rows) == (0, 2)


@pytest.mark.integration
def test_a_daemon_archives_there_and_the_bucket_replays_like_the_files(home, s3, monkeypatch):
    home.create()
    with Database(home.database) as store:
        for _, batch in read_batches([EXAMPLE_RUN], []):
            Writer(store).write(batch)
        spans = in_table(store)
    with in_process(home, Clock(NOW + 9999 * DAY_S), store={"s3": s3}) as (_, client):
        wait_until(lambda: not rows(client, "FROM fleetward.main.spans"))
        assert len(rows(client, "FROM spans")) == spans

    for name, value in (s3.model_dump() | {"secret_key": "made-up-too"}).items():
        monkeypatch.setenv(f"FLEETWARD_STORE__S3__{name.upper()}", value)
    assert len(fleetward_json("query", "SELECT id FROM spans")) == spans
    assert fleetward_json("replay", s3.url) == fleetward_json("replay", EXAMPLE_RUN) != []


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"url": "s3://fleet"}, "needs access_key"),
        ({"url": "https://fleet"}, "s3://bucket"),
        ({"url": "s3://fleet/../other"}, "s3://bucket"),
        ({"endpoint": "127.0.0.1:9000"}, "http://host:port"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, cause):
    with pytest.raises(ValidationError, match=cause):
        S3Settings(**given)
