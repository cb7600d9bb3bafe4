"""Moves old raw records to the archive, and keeps the store and archive under `store.max_gb`.

A file is on the disk, or in the bucket, before its rows are deleted, and each step looks at what
is there now. So a crash at any point loses nothing, and the next pass carries on.
"""

import logging
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

import duckdb
import pyarrow.compute as pc

from fleetward_core.settings.intake import StoreSettings
from fleetward_store.archive import DAY_S, RAW_TABLES, Archive, day_name, day_of
from fleetward_store.compaction import merge_small_groups
from fleetward_store.connection import arrow_schema
from fleetward_store.database import Database
from fleetward_store.parquet import DRAFT_SUFFIX, sync_folder, table_batches, write_file

_FILE_ROWS = 100_000
_SPARE_BYTES = 100e6  # for the log, and as a checkpoint writes new blocks before it frees old ones

log = logging.getLogger(__name__)


def retain(database: Database, settings: StoreSettings, now: float) -> None:
    share = settings.max_gb * 1e9 / 2  # for the database, and again for the archive
    most_used = share - min(share / 3, _SPARE_BYTES)
    for draft in database.archive.files(suffix=DRAFT_SUFFIX):
        draft.unlink()
    _prune(database, share)  # first, since on a full disk nothing else can make room
    if merge_small_groups(database) or _used_bytes(database, with_log=True) > most_used:
        _checkpoint(database)
    # Whole days, so that a day is a few large files and not one for each pass.
    cutoff = (now // DAY_S - settings.archive_after_days) * DAY_S
    if _used_bytes(database) > most_used:
        cutoff = now
    # By our clock, which a sender cannot set.
    due = f"received_at < to_timestamp({cutoff})"
    days = [(day, table) for table in RAW_TABLES for day in _days(database, table, due)]
    for day, table in sorted(days):
        _copy(database, "events", day, due)  # so that the archive can be replayed by itself
        _copy(database, table, day, due)
        _delete_archived(database, table, day)
    if days:
        _prune(database, share)
        if _checkpoint(database) and _used_bytes(database) > most_used:
            _drop_oldest_events(database, now)
            _checkpoint(database)


def _checkpoint(database: Database) -> bool:
    """Frees the space of deleted rows. Returns False if a write is in the way."""
    with suppress(duckdb.TransactionException), database.cursor() as cursor:
        cursor.execute("CHECKPOINT")
        return True
    return False


def _drop_oldest_events(database: Database, now: float) -> None:
    """Deletes the oldest tenth of the events, and the states of that time. Keeps the last day."""
    tenth = database.read("SELECT approx_quantile(epoch(received_at), 0.1) FROM events")[0][0]
    until = {"until": min((tenth.as_py() or 0) + 1, now - DAY_S)}
    with database.transaction() as cursor:
        cursor.execute("DELETE FROM states WHERE ended_at < to_timestamp($until)", until)
        old = "DELETE FROM events WHERE received_at < to_timestamp($until)"
        [(dropped,)] = cursor.execute(old, until).fetchall()
    if dropped:
        log.info("deleted the oldest %d events to stay under store.max_gb", dropped)


def _used_bytes(database: Database, with_log: bool = False) -> int:
    """The log holds new rows uncompressed, until the next checkpoint."""
    [size] = database.read(
        """SELECT used_blocks * block_size AS blocks, parse_formatted_bytes(wal_size) AS log
           FROM pragma_database_size()"""
    ).to_pylist()
    return int(size["blocks"] + with_log * size["log"])


def _days(database: Database, table: str, due: str) -> list[int]:
    day = f"floor(epoch(occurred_at) / {DAY_S})::BIGINT"
    return list(database.read(f"SELECT DISTINCT {day} FROM {table} WHERE {due}")[0].to_pylist())


def _on(day: int) -> str:
    start, end = day * DAY_S, (day + 1) * DAY_S
    return f"occurred_at >= to_timestamp({start}) AND occurred_at < to_timestamp({end})"


def _copy(database: Database, table: str, day: int, due: str) -> None:
    """Write the day's rows that are due and not in the archive yet."""
    while True:
        is_due = f"{_on(day)} AND {due}"
        with database.snapshot(whole=()) as cursor:
            archived, files = database.archive.ids_on(cursor, table, day)
            is_new = f"id NOT IN {archived}" if files else "true"
            wanted = cursor.sql(
                f"""SELECT rowid, id FROM {table} WHERE {is_due} AND {is_new}
                    ORDER BY rowid LIMIT {_FILE_ROWS}"""
            ).to_arrow_table()
            if not len(wanted):
                return
            among = f"rowid BETWEEN {wanted['rowid'][0]} AND {wanted['rowid'][-1]}"
            batches = (
                batch.filter(pc.is_in(batch["id"], wanted["id"]))
                for batch in table_batches(cursor, table, f"{is_due} AND {among}")
            )
            write = partial(write_file, batches, arrow_schema(cursor, table), table)
            _add(database.archive, write, table, day, f"{files:05}-{uuid4().hex[:8]}.parquet")


def _add(archive: Archive, write: Callable[[Path], int], table: str, day: int, name: str) -> None:
    if archive.bucket:
        # Written to a file first: a failed direct write would still leave a partial object.
        with tempfile.TemporaryDirectory(prefix="fleetward-") as scratch:
            write(Path(scratch, name))
            archive.bucket.upload(Path(scratch, name), day_name(table, day) / name)
        return
    folder = archive.day_folder(table, day)
    folder.mkdir(parents=True, exist_ok=True)
    for parent in folder.parents[:3]:
        sync_folder(parent)
    write(folder / name)


def _delete_archived(database: Database, table: str, day: int) -> None:
    with database.transaction() as cursor:
        archived, files = database.archive.ids_on(cursor, table, day)
        if files:
            cursor.execute(f"DELETE FROM {table} WHERE {_on(day)} AND id IN {archived}")


def _prune(database: Database, cap: float) -> None:
    files = sorted(database.archive.files(), key=_age_order)
    size = sum(file.stat().st_size for file in files)
    for file in files:
        if size <= cap:
            break
        size -= file.stat().st_size
        file.unlink()
        with suppress(OSError):  # it has other files
            file.parent.rmdir()
        log.info("deleted %s to stay under store.max_gb", file)


def _age_order(file: Path) -> tuple[float, bool, str]:
    """Sorts files oldest first, with a day's events after its raw records.

    The file's own time counts too, because a sender's clock may date its rows in the future.
    """
    at = min(day_of(file) * DAY_S, file.stat().st_mtime)
    return at, file.parents[1].name == "events", file.name
