"""Opens the DuckDB file, brings its schema up to date and moves rows in and out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import duckdb
import pyarrow as pa

from fleetward_core.errors import FleetwardError
from fleetward_store.rows import TIMESTAMP, to_arrow
from fleetward_store.schema import MIGRATIONS

Cursor = duckdb.DuckDBPyConnection


class StoreBusyError(FleetwardError):
    """Another process has the file open."""


class Database:
    """Safe to share between threads: each call takes a cursor of its own."""

    def __init__(self, path: Path | None, read_only: bool = False) -> None:
        """With no path, the database is empty and lives in memory."""
        self._connection = _connect(path, read_only)
        try:
            if _version(self._connection, path) < len(MIGRATIONS):
                if read_only:
                    self._connection.close()
                    self._connection = _connect(path, read_only=False)
                _migrate(self._connection, _version(self._connection, path))
        except BaseException:
            self._connection.close()
            raise
        self._types: dict[str, dict[str, str]] = {}
        for table, column, sql_type in self._connection.sql(
            "SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE NOT internal"
        ).fetchall():
            self._types.setdefault(table, {})[column] = sql_type

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def cursor(self) -> Cursor:
        return self._connection.cursor()

    @contextmanager
    def transaction(self) -> Iterator[Cursor]:
        # Closing a cursor rolls back whatever it did not commit.
        with self.cursor() as cursor:
            cursor.begin()
            yield cursor
            cursor.commit()

    def read(self, sql: str, **parameters: object) -> pa.Table:
        with self.cursor() as cursor:
            return cursor.sql(sql, params=parameters).to_arrow_table()

    def select(self, table: str, clause: str = "", **parameters: object) -> pa.Table:
        """Whole rows of a table, with their times as Unix seconds."""
        columns = ", ".join(
            f"epoch({name}) AS {name}" if sql_type == TIMESTAMP else name
            for name, sql_type in self._types[table].items()
        )
        return self.read(f"SELECT {columns} FROM (FROM {table} {clause})", **parameters)

    def stage(self, cursor: Cursor, table: str, rows: Sequence[Any]) -> str:
        """Show dataclass rows to a cursor, and return the SELECT that gives them typed."""
        types = self._types[table]
        staged = to_arrow(rows, types)
        cursor.register(f"staged_{table}", staged)
        columns = ", ".join(
            f"to_timestamp({name}) AS {name}" if types[name] == TIMESTAMP else name
            for name in staged.column_names
        )
        return f"SELECT {columns} FROM staged_{table}"


def _connect(path: Path | None, read_only: bool) -> Cursor:
    try:
        connection = duckdb.connect(
            path or ":memory:",
            read_only=read_only and path is not None,
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False},
        )
    except duckdb.Error as error:
        if "Could not set lock" in str(error):
            raise StoreBusyError(
                f"{path} is in use by another process; try again when that has ended"
            ) from error
        reason = str(error).splitlines()[0]
        raise FleetwardError(
            f"cannot open {path} ({reason}); it was left as it is, move it aside to start afresh"
        ) from error
    # Users' queries share this database, so it can reach no other file and stays that way.
    connection.execute(
        "SET GLOBAL TimeZone = 'UTC';"
        "SET enable_external_access = false;"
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
