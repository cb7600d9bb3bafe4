"""Writes the whole store, archive included, as one Parquet file for each table."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import duckdb
import pyarrow as pa

from fleetward_core.errors import FleetwardError
from fleetward_store.archive import RAW_TABLES
from fleetward_store.connection import Cursor, arrow_schema
from fleetward_store.database import KEYS, Database
from fleetward_store.parquet import table_batches, write_file


def export_store(database: Database, folder: Path) -> dict[str, int]:
    """Writes a snapshot of every table, or nothing on failure. Returns each table's row count."""
    files = {table: folder / f"{table}.parquet" for table in sorted(database.tables)}
    del files["schema_version"]
    rows = {}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # An earlier export may be the only copy of what has since been deleted.
        if taken := next((file for file in files.values() if file.exists()), None):
            raise FleetwardError(f"{taken} exists already; export to another folder")
        with ExitStack() as undo, database.snapshot(whole=KEYS) as cursor:
            for table, file in files.items():
                undo.callback(file.unlink, missing_ok=True)
                batches = _batches(database, cursor, table)
                rows[table] = write_file(batches, arrow_schema(cursor, table), table, file)
            undo.pop_all()
    except (OSError, duckdb.Error) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise FleetwardError(f"cannot export to {folder}: {reason}") from error
    return rows


def _batches(database: Database, cursor: Cursor, table: str) -> Iterator[pa.RecordBatch]:
    if table in RAW_TABLES:
        yield from database.archive.batches(cursor, table)
    if table in KEYS:  # its rows are short, and those that are not saved yet have no rowid
        yield from cursor.sql(f"FROM {table}").to_arrow_reader(batch_size=4096)
    else:
        yield from table_batches(cursor, table)
