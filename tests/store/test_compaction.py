from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from fleetward_core.incidents import Incident
from fleetward_core.settings.intake import StoreSettings
from fleetward_store import compaction
from fleetward_store.database import Database
from fleetward_store.journal import Journal
from fleetward_store.retention import retain


@pytest.fixture
def store(tmp_path):
    with Database(tmp_path / "fleetward.duckdb") as database:
        yield database


def incident(number):
    times = dict.fromkeys(("onset_at", "detected_at", "held_at"), 1.0)
    found = {"kind": "loop", "detectors": ["loop"], "evidence": "again", "confidence": 1}
    return Incident(id=number, instance="api", **times, **found)


def test_a_few_rows_at_each_checkpoint_do_not_take_a_block_each(store):
    with store.cursor() as cursor:
        cursor.execute("INSERT INTO changes (type) SELECT 'early' FROM range(9000); CHECKPOINT")
    for number in range(20):
        Journal(store).save([incident(number)])
        Journal(store).save([replace(incident(0), held_at=number)])
        with store.cursor() as cursor:
            cursor.execute("INSERT INTO changes (type) VALUES ('state'); CHECKPOINT")
        retain(store, StoreSettings(), now=0)
    assert store.read("SELECT used_blocks FROM pragma_database_size()")[0][0].as_py() < 15
    assert store.read("SELECT seq FROM changes")[0].to_pylist() == list(range(1, 9021))
    assert Journal(store).incidents() == [
        replace(incident(0), held_at=19),
        *map(incident, range(1, 20)),
    ]


def test_a_row_that_is_saved_while_it_is_moved_is_neither_lost_nor_doubled(store, monkeypatch):
    monkeypatch.setattr(compaction, "_MOST_SMALL", 0)
    journal = Journal(store)
    journal.save([incident(1)])

    def save_and_read(at):
        journal.save([saved := replace(incident(1), held_at=at)])
        return journal.incidents() == [saved]

    with ThreadPoolExecutor(1) as pool:
        saves = [pool.submit(save_and_read, at) for at in range(40)]
        while not saves[-1].done():
            compaction.merge_small_groups(store)
    assert all(save.result() for save in saves)


def test_the_log_counts_towards_the_cap(store, tmp_path):
    with store.cursor() as cursor:
        cursor.execute("INSERT INTO changes (type) SELECT repeat('x', 100) FROM range(50_000)")

    def size():
        return sum(file.stat().st_size for file in tmp_path.iterdir())

    assert size() > 5e6
    retain(store, StoreSettings(max_gb=0.005), now=0)
    assert size() < 2.5e6
