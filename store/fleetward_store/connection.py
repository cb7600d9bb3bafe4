"""Opens the DuckDB file and brings its schema up to date."""

import os
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from fleetward_core.errors import FleetwardError
from fleetward_store.memory import LIMIT_BYTES
from fleetward_store.schema import MIGRATIONS

Cursor = duckdb.DuckDBPyConnection

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Each checkpoint writes its 16 MB or so as a new row group. Merging those would rewrite old
    # rows again and again, and a scan holds up to 2,048 rows of one group, however long they are.
    # `compaction.py` merges the groups of the tables that have short rows.
    "max_vacuum_tasks": 0,
    "enable_external_file_cache": False,  # the system caches the archive's files already
    # Memory that was freed goes back to the system, and not only after the next large query.
    "allocator_background_threads": True,
    "allocator_flush_threshold": "16MB",
    "allocator_bulk_deallocation_flush_threshold": "16MB",
    # Each thread of a scan holds a row group. With only one, a stream's batch spans many groups.
    "threads": min(max(os.cpu_count() or 2, 2), 4),
}


class StoreBusyError(FleetwardError):
    """Another process has the file open."""


def open_store(path: Path | None, read_only: bool, readable: Path | None) -> Cursor:
    """Opens and migrates the store. `readable` is the only folder whose files SQL may read."""
    connection = _connect(path, read_only, readable)
    try:
        if _version(connection, path) < len(MIGRATIONS):
            if read_only:
                connection.close()
                connection = _connect(path, False, readable)
            _migrate(connection, _version(connection, path))
    except BaseException:
        connection.close()
        raise
    return connection


def stored(cursor: Cursor, table: str) -> str:
    """SQL for a table itself, even where a temporary view shadows it."""
    [(catalog,)] = cursor.execute("SELECT current_database()").fetchall()
    return f'"{catalog}".main.{table}'


def arrow_schema(cursor: Cursor, table: str) -> pa.Schema:
    return cursor.sql(f"FROM {stored(cursor, table)} LIMIT 0").to_arrow_table().schema


def is_usable(connection: Cursor) -> bool:
    """Probes the connection. After a fatal error, such as a full disk, DuckDB refuses all work."""
    try:
        with connection.cursor() as probe:
            probe.execute("SELECT 1")
    except duckdb.Error:
        return False
    return True


def _connect(path: Path | None, read_only: bool, readable: Path | None) -> Cursor:
    try:
        connection = duckdb.connect(
            path or ":memory:",
            read_only=read_only and path is not None,
            config=_SETTINGS,
        )
    except duckdb.Error as error:
        if "Could not set lock" in str(error):
            raise StoreBusyError(
                f"{path} is in use by another process; try again when that has ended"
            ) from error
        reason = str(error).splitlines()[0]
        if "No space left" in reason:
            raise FleetwardError(f"cannot open {path}: the disk is full") from error
        raise FleetwardError(
            f"cannot open {path} ({reason}); it was left as it is, move it aside to start afresh"
        ) from error
    if path:
        connection.execute(f"SET memory_limit = '{LIMIT_BYTES}B'")
    if readable:
        connection.execute("SET allowed_directories = ?", [[str(readable)]])
    # Users' queries share this database, so file access is turned off and the settings are locked.
    connection.execute(
        "SET GLOBAL TimeZone = 'UTC';"
        "SET enable_external_access = false;"
        "SET allowed_configs = ['memory_limit', 'operator_memory_limit'];"
        "SET lock_configuration = true"
    )
    return connection


def _version(connection: Cursor, path: Path | None) -> int:
    tables = {name for (name,) in connection.sql("SHOW TABLES").fetchall()}
    if not tables:
        return 0
    if "schema_version" not in tables:
        raise FleetwardError(f"{path} is not a fleetward store; move it aside to start afresh")
    [(version,)] = connection.sql("SELECT max(version) FROM schema_version").fetchall()
    if version > len(MIGRATIONS):
        raise FleetwardError(
            f"{path} has schema version {version}, and this fleetward reads up to "
            f"{len(MIGRATIONS)}; upgrade fleetward"
        )
    return int(version)


def _migrate(connection: Cursor, applied: int) -> None:
    for version, migration in enumerate(MIGRATIONS[applied:], start=applied + 1):
        connection.begin()
        connection.execute("CREATE TABLE IF NOT EXISTS schema_version (version INTEGER)")
        connection.execute(migration)
        connection.execute("INSERT INTO schema_version VALUES (?)", [version])
        connection.commit()
