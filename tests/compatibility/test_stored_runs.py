"""The first release's events, which name no run, are read with new ones. See record_runs.py."""

import tarfile

import pytest

from fleetward.api.queries import Queries
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import Batch
from fleetward_core.settings import Settings
from fleetward_store.database import Database
from fleetward_store.export import export_store
from fleetward_store.parquet import marks
from fleetward_store.read_back import read_export
from fleetward_store.user_query import run_query
from fleetward_store.writer import store_batch
from tests.support import FIXTURES

LATER = 1_790_000_200
NEW = TelemetryEvent(
    id=999,
    instance="api",
    kind=EventKind.TOOL_CALL,
    origin=Origin.BOUND,
    occurred_at=LATER,
    received_at=LATER,
    phase=Phase.MODEL,
    conversation="second",
    subagent="b1",
    run="second/b1",
    parent_run="second",
    call_id=-7,
)


@pytest.fixture
def released(tmp_path):
    with tarfile.open(FIXTURES / "release" / "b151e82" / "runs.tar.xz") as tar:
        tar.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released"


@pytest.fixture
def database(released):
    with Database(released / "home" / "fleetward.duckdb") as opened:
        store_batch(opened, Batch(events=[NEW]))
        yield opened


def events_in(file):
    problems = []
    events = [event for batch in read_export(file, problems) for event in batch.events]
    assert problems == []
    return events


def test_conversations_and_sub_agents_keep_their_projects_and_totals(database):
    queries = Queries(database, Settings(), lambda: LATER)

    def seen(project):
        [row] = queries.status(True, project)
        incidents = [each["id"] for each in queries.incidents(project=project)]
        return row["run"], row["task"], row["tool_calls"], row["cost_usd"], incidents

    assert seen("shop") == ("first", "Fix the shop", 2, 3, [1])
    assert seen("blog") == ("second", "Fix the blog", 2, 4, [])


def test_a_new_export_has_the_old_exports_and_the_archives_events_and_the_new(database, released):
    export_store(database, released / "again")
    old, new = (released / folder / "events.parquet" for folder in ("export", "again"))
    [archived] = database.archive.files("events")
    assert [marks(file)[1] for file in (archived, old, new)] == ["1", "1", "2"]
    assert len(events_in(old)) == 10
    assert events_in(new) == [*events_in(old), NEW] == [*events_in(archived), NEW]


def test_the_archive_supplies_a_column_that_its_files_lack(database):
    with database.transaction() as cursor:
        cursor.execute("ALTER TABLE logs ADD COLUMN sketch BLOB")
    database.tables["logs"]["sketch"] = "BLOB"
    rows = run_query(database, "SELECT name, sketch FROM logs").to_pylist()
    assert rows == [{"name": "old", "sketch": None}]
