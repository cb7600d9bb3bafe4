"""Writes the whole store, archive included, as one Parquet file for each table."""

from contextlib import ExitStack
from pathlib import Path

import duckdb

from fleetward_core.errors import FleetwardError
from fleetward_store.database import Database
from fleetward_store.parquet import write_file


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
        with ExitStack() as undo, database.snapshot(whole=files) as cursor:
            for table, file in files.items():
                undo.callback(file.unlink, missing_ok=True)
                rows[table] = write_file(cursor, f"FROM {table}", table, file)
            undo.pop_all()
    except (OSError, duckdb.Error) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise FleetwardError(f"cannot export to {folder}: {reason}") from error
    return rows
