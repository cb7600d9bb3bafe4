"""Gives threads cursors and transactions on the DuckDB file, and reopens it after a fatal error."""

import logging
import re
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from fleetward_core.errors import FleetwardError
from fleetward_core.settings.s3 import S3Settings
from fleetward_store.archive import RAW_TABLES, Archive
from fleetward_store.bucket import Bucket
from fleetward_store.connection import Cursor, StoreBusyError, is_usable, open_store, stored
from fleetward_store.memory import trim_cache
from fleetward_store.rows import TIMESTAMP, Columns, Rewrite, to_arrow

__all__ = ["KEYS", "Cursor", "Database", "StoreBusyError", "StoreUnavailableError", "UnsavedRows"]

# What identifies a row, in the tables whose rows are replaced.
KEYS = {
    "incidents": "id",
    "decisions": "id",
    "states": "instance, started_at",
    "steers": "instance",
}

_CURSOR_GRACE_S = 5
_TRIM_EVERY_S = 2

log = logging.getLogger(__name__)


class StoreUnavailableError(FleetwardError):
    """The store is closed, or is recovering from a failed write."""


@dataclass(frozen=True)
class UnsavedRows:
    """The rows that are newer in memory than in the file, as of one tick."""

    by_table: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    observed_at: float = float("inf")
    rewrites: Sequence[Rewrite] = ()


class Database:
    """The open store. Threads can share it, because each call takes a cursor of its own."""

    def __init__(
        self, path: Path | None, read_only: bool = False, s3: S3Settings | None = None
    ) -> None:
        """With no path, the database is empty and lives in memory."""
        bucket = Bucket(s3.url, s3) if s3 and s3.url else None
        self.archive = Archive(path.absolute().with_name("archive") if path else None, bucket)
        self._path, self._read_only = path, read_only
        self._connection = open_store(path, read_only, self.archive.folder)
        self._cursors: set[Cursor] = set()
        self._changed = threading.Condition()
        self._broken = self._reopened = self._closed = False
        self._trimmed_at = 0.0
        # DuckDB does not notice if one transaction updates a row that another is moving.
        self.journal_lock = threading.Lock()
        self.unsaved = UnsavedRows()  # replaced whole, so that readers need no lock
        self.tables: dict[str, Columns] = {}
        for table, column, sql_type in self._connection.sql(
            "SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE NOT internal"
        ).fetchall():
            self.tables.setdefault(table, {})[column] = sql_type

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._interrupt_cursors()
            self._connection.close()

    @contextmanager
    def cursor(self) -> Iterator[Cursor]:
        with self._changed:
            if self._closed:
                raise StoreUnavailableError("the store is closed")
            if self._broken:
                self._reopen()
            cursor = self._connection.cursor()
            self._cursors.add(cursor)
        try:
            if time.monotonic() - self._trimmed_at > _TRIM_EVERY_S:
                self._trimmed_at = time.monotonic()
                trim_cache(cursor)
            yield cursor
        except Exception:
            with self._changed:
                self._broken = self._path is not None and not is_usable(self._connection)
            raise
        finally:
            with self._changed:
                self._cursors.remove(cursor)
                self._changed.notify_all()
                cursor.close()

    @contextmanager
    def transaction(self) -> Iterator[Cursor]:
        # Closing a cursor rolls back whatever it did not commit.
        with self.cursor() as cursor:
            cursor.begin()
            yield cursor
            cursor.commit()
        if self._reopened:  # logged after a commit, as a full disk makes every write reopen it
            self._reopened = False
            log.info("the store was opened again after a failed write, and takes writes")

    @contextmanager
    def snapshot(self, whole: Collection[str]) -> Iterator[Cursor]:
        """Yields a read-only cursor on which these tables include archived and unsaved rows."""
        with self.cursor() as cursor:
            self._overlay_unsaved(cursor, whole)  # first, so that no row is missed as it is saved
            cursor.execute("BEGIN TRANSACTION READ ONLY")
            # The first read pins the snapshot, so a row that is archived later stays visible.
            cursor.execute("FROM schema_version").fetchall()
            for table in RAW_TABLES:
                if table in whole:
                    self.archive.overlay(cursor, table, self.tables[table])
            yield cursor

    def read(self, sql: str, **parameters: object) -> pa.Table:
        """Runs a query, in which the tables include their unsaved rows.

        A parameter that is an Arrow table can be read as a table of that name.
        """
        with self.cursor() as cursor:
            self._overlay_unsaved(cursor, re.findall(r"\w+", sql))
            values = {}
            for name, value in parameters.items():
                if isinstance(value, pa.Table):
                    cursor.register(name, value)
                else:
                    values[name] = value
            return cursor.sql(sql, params=values).to_arrow_table()

    def select(self, table: str, clause: str = "", **parameters: object) -> pa.Table:
        """Whole rows of a table, with their times as Unix seconds."""
        columns = ", ".join(
            f"epoch({name}) AS {name}" if sql_type == TIMESTAMP else name
            for name, sql_type in self.tables[table].items()
        )
        return self.read(f"SELECT {columns} FROM (FROM {table} {clause})", **parameters)

    def stage(
        self,
        cursor: Cursor,
        table: str,
        rows: Sequence[Any] | pa.Table,
        rewrites: Sequence[Rewrite] = (),
    ) -> str:
        """Registers rows with a cursor, and returns a SELECT of them with SQL types."""
        types = self.tables[table]
        staged = rows if isinstance(rows, pa.Table) else to_arrow(rows, types, rewrites)
        cursor.register(f"staged_{table}", staged)
        times = ", ".join(
            f"to_timestamp({name}) AS {name}"
            for name in staged.column_names
            if types[name] == TIMESTAMP
        )
        return f"SELECT * {f'REPLACE ({times})' if times else ''} FROM staged_{table}"

    def _overlay_unsaved(self, cursor: Cursor, tables: Collection[str]) -> None:
        """Shadows these tables, for this cursor only, with views that have the unsaved rows."""
        unsaved = self.unsaved
        for table, rows in unsaved.by_table.items():
            if rows and table in tables:
                staged = self.stage(cursor, table, rows, unsaved.rewrites)
                cursor.execute(f"""
                    CREATE TEMP VIEW {table} AS
                    FROM {stored(cursor, table)} ANTI JOIN ({staged}) USING ({KEYS[table]})
                    UNION ALL BY NAME {staged}
                """)

    def _reopen(self) -> None:
        """Opens the file again. DuckDB replays its log, so nothing that was committed is lost."""
        if not self._changed.wait_for(
            lambda: not (self._broken and self._cursors), _CURSOR_GRACE_S
        ):
            raise StoreUnavailableError("the store is recovering from a failed write; try again")
        if self._broken:  # unless another thread has reopened it while this one waited
            self._connection.close()
            try:
                self._connection = open_store(self._path, self._read_only, self.archive.folder)
            except FleetwardError as error:
                raise StoreUnavailableError(str(error)) from error
            self._broken, self._reopened = False, True

    def _interrupt_cursors(self) -> None:
        for cursor in self._cursors:
            cursor.interrupt()
        self._changed.wait_for(lambda: not self._cursors, _CURSOR_GRACE_S)
