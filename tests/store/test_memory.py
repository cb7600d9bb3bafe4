"""Long rows pass through in small pieces, and a heavy query leaves memory for everything else."""

import json
import random
import weakref

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fleetward_collector.mapper import Mapper
from fleetward_collector.otlp.from_json import decode_json
from fleetward_core.errors import FleetwardError
from fleetward_core.settings.intake import StoreSettings
from fleetward_store import memory, parquet, user_query
from fleetward_store.archive import DAY_S
from fleetward_store.database import Database
from fleetward_store.export import export_store
from fleetward_store.retention import retain
from fleetward_store.user_query import run_query
from tests.support import otlp

ROW_BYTES, ROWS_A_CHECKPOINT, CHECKPOINTS = 50_000, 10, 8


@pytest.fixture
def store(tmp_path):
    """Holds long spans of one old day, written over several checkpoints."""
    text = json.dumps(random.Random(1).randbytes(ROW_BYTES // 2).hex())
    with Database(tmp_path / "fleetward.duckdb") as database:
        with database.cursor() as cursor:
            for first in range(0, CHECKPOINTS * ROWS_A_CHECKPOINT, ROWS_A_CHECKPOINT):
                cursor.execute(
                    """INSERT INTO spans BY NAME
                       SELECT range AS id, json_array(id, $text) AS attributes,
                           to_timestamp(id) AS occurred_at, occurred_at AS received_at
                       FROM range($first, $first + $rows)""",
                    {"text": text, "first": first, "rows": ROWS_A_CHECKPOINT},
                )
                cursor.execute("CHECKPOINT")
        yield database


def test_long_rows_are_exported_and_archived_a_few_at_a_time(store, tmp_path, monkeypatch):
    sizes, write = [], pq.ParquetWriter.write_batch

    def noting(writer, batch, *options):
        sizes.append(len(batch))
        write(writer, batch, *options)

    monkeypatch.setattr(parquet, "_BATCH_BYTES", 3 * ROW_BYTES)
    monkeypatch.setattr(pq.ParquetWriter, "write_batch", noting)
    export_store(store, tmp_path / "before")
    retain(store, StoreSettings(), now=100 * DAY_S)
    export_store(store, tmp_path / "after")

    assert len(store.select("spans")) == 0
    assert (max(sizes), sum(sizes)) == (3, 3 * CHECKPOINTS * ROWS_A_CHECKPOINT)
    before, after = (pq.read_table(tmp_path / n / "spans.parquet") for n in ("before", "after"))
    assert after == before


def test_a_checkpoint_never_merges_long_rows_into_a_group_that_a_scan_would_hold_whole(store):
    groups = store.read("SELECT DISTINCT row_group_id FROM pragma_storage_info('spans')")
    assert len(groups) == CHECKPOINTS


def test_the_mapper_does_not_keep_a_model_calls_attributes():
    class Attributes(dict):
        """Unlike a dict, it can have a weak reference."""

    mapper, batch = Mapper(), decode_json(otlp.traces(otlp.span("chat"))).batch
    batch.spans[0].attributes = Attributes(batch.spans[0].attributes)
    kept = weakref.ref(batch.spans[0].attributes)
    mapper.map_history(batch)
    batch = decode_json(otlp.traces(otlp.span("chat"))).batch
    mapper.map_history(batch)
    assert kept() is None


def test_a_file_with_one_large_row_group_is_read_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 5000)
    rows = pa.table({"text": [f"{number:01000}" for number in range(100)]})
    pq.write_table(rows, tmp_path / "file")
    batches = list(parquet.file_batches(tmp_path / "file", ["text", "added later"]))
    assert max(map(len, batches)) <= 10
    assert pa.Table.from_batches(batches) == rows


def test_the_cache_is_trimmed_and_the_limit_stays(store, monkeypatch):
    monkeypatch.setattr(memory, "_CACHE_BYTES", 2**18)
    facts = "SELECT sum(memory_usage_bytes), current_setting('memory_limit') FROM duckdb_memory()"
    with store.cursor() as cursor:
        cursor.execute("SELECT max(attributes) FROM spans").fetchall()
        cached, limit = cursor.execute(facts).fetchall()[0]
        memory.trim_cache(cursor)
        assert cursor.execute(facts).fetchall() == [(pytest.approx(0, abs=cached / 3), limit)]


def test_a_query_is_stopped_long_before_the_memory_that_all_share_runs_out(database, monkeypatch):
    monkeypatch.setattr(user_query, "MAX_MEMORY_BYTES", 50 * 10**6)
    # An in-memory store has no limit of its own that this could reach.
    with pytest.raises(FleetwardError, match="needs over 50 MB of memory; narrow it"):
        run_query(database, "SELECT median(range) FROM range(100000000)")
    assert run_query(database, "SELECT median(range) FROM range(3)")[0].to_pylist() == [1]
