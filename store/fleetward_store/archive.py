"""Finds and reads the Parquet files of archived records.

A file's path is `<table>/date=<UTC day on which its rows occurred>/<name>.parquet`. The files
are the only record of what is archived, so a user may delete or copy any of them. They are in a
folder, in a bucket, or in both if a bucket was configured later.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path, PurePath, PurePosixPath

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from fleetward_core.errors import FleetwardError
from fleetward_store.bucket import Bucket
from fleetward_store.connection import Cursor, arrow_schema, stored
from fleetward_store.parquet import file_batches
from fleetward_store.rows import Columns

RAW_TABLES = ("spans", "logs", "metrics")
DAY_S = 86_400

_EPOCH = date(1970, 1, 1)
_DAY_FOLDER = "date=[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"


@dataclass(frozen=True)
class Archive:
    """The archive's folder and bucket. Days count from 1970. An in-memory store has no folder."""

    folder: Path | None
    bucket: Bucket | None = None

    def day_folder(self, table: str, day: int) -> Path:
        assert self.folder
        return self.folder / day_name(table, day)

    def files(self, table: str = "*", suffix: str = ".parquet") -> list[Path]:
        pattern = f"{table}/{_DAY_FOLDER}/[!.]*{suffix}"
        return sorted(self.folder.glob(pattern)) if self.folder else []

    def files_at(self, table: str, times: Iterable[float]) -> list[Path]:
        if self.folder is None or not (self.folder / table).exists():
            return []
        # A time is rounded to microseconds when it is stored, perhaps into the next day.
        days = {int((at + 5e-7) // DAY_S) for at in times}
        folders = (self.day_folder(table, day) for day in days)
        return sorted(file for folder in folders for file in folder.glob("[!.]*.parquet"))

    def ids_on(self, cursor: Cursor, table: str, day: int) -> tuple[str, int]:
        """Returns a subquery of the day's archived ids, for this cursor, and the file count."""
        local, remote = self.files_at(table, [day * DAY_S]), self._objects(day_name(table, day))
        return self._scan(cursor, table, "id", local, remote), len(local) + len(remote)

    def overlay(self, cursor: Cursor, table: str, columns: Columns) -> None:
        """Shadows the table, for this cursor only, with a view that adds its archived rows."""
        local, remote = self.files(table), self._objects(PurePosixPath(table))
        if not (local or remote):
            return
        typed = ", ".join(f"{name}::{sql_type} AS {name}" for name, sql_type in columns.items())
        with _clear_errors():
            cursor.execute(f"""
                CREATE TEMP VIEW {table} AS
                FROM {self._scan(cursor, table, typed, local, remote)}
                ANTI JOIN {_undeleted_ids(cursor, table, [*local, *remote])} USING (id)
                UNION ALL FROM {stored(cursor, table)}
            """)

    def batches(self, cursor: Cursor, table: str) -> Iterator[pa.RecordBatch]:
        """Streams the table's archived rows, except those that a snapshot's cursor still has."""
        local, remote = self.files(table), self._objects(PurePosixPath(table))
        if not (local or remote):
            return
        schema = arrow_schema(cursor, table)
        with _clear_errors():
            in_both = cursor.sql(f"""
                FROM {self._scan(cursor, table, "id", local, remote)}
                SEMI JOIN {_undeleted_ids(cursor, table, [*local, *remote])} USING (id)
            """).to_arrow_table()["id"]
            for batch in self._read(local, remote, schema.names):
                rows = batch.filter(pc.invert(pc.is_in(batch["id"], in_both)))
                columns = dict(zip(rows.schema.names, rows.columns, strict=True))
                missing = pa.nulls(len(rows))
                yield pa.record_batch(
                    [columns.get(field.name, missing).cast(field.type) for field in schema], schema
                )

    def _read(
        self, local: Sequence[Path], remote: Sequence[PurePosixPath], columns: Sequence[str]
    ) -> Iterator[pa.RecordBatch]:
        for file in local:
            with file.open("rb") as content:
                yield from file_batches(content, columns)
        if self.bucket:
            for name in remote:
                yield from self.bucket.batches(name, columns)

    def _objects(self, folder: PurePosixPath) -> list[PurePosixPath]:
        names = self.bucket.files(folder) if self.bucket else []
        return [name for name in names if len(name.parts) == 3 and name.parent.match(_DAY_FOLDER)]

    def _scan(
        self,
        cursor: Cursor,
        table: str,
        columns: str,
        local: Sequence[Path],
        remote: Sequence[PurePosixPath],
    ) -> str:
        """A column that an older file lacks is null in its rows."""
        no_rows = f"FROM {stored(cursor, table)} LIMIT 0"
        sources = [f"({no_rows})", scan(local)] if local else [f"({no_rows})"]
        if self.bucket and remote:
            schema = arrow_schema(cursor, table)
            cursor.register(f"bucket_{table}", self.bucket.rows(remote, schema))
            sources.append(f"bucket_{table}")
        rows = " UNION ALL BY NAME ".join(f"FROM {source}" for source in sources)
        return f"(SELECT {columns} FROM ({rows}))"


def _undeleted_ids(cursor: Cursor, table: str, files: Sequence[PurePath]) -> str:
    """A row is in both places between the writing of its file and its deletion."""
    end = (max(map(day_of, files)) + 1) * DAY_S
    return f"(SELECT id FROM {stored(cursor, table)} WHERE occurred_at < to_timestamp({end}))"


@contextmanager
def _clear_errors() -> Iterator[None]:
    try:
        yield
    except (duckdb.InvalidInputException, duckdb.IOException, pa.ArrowException) as error:
        reason = str(error).splitlines()[0]
        raise FleetwardError(f"cannot read the archive ({reason}); move that aside") from error


def day_name(table: str, day: int) -> PurePosixPath:
    return PurePosixPath(table, f"date={_EPOCH + timedelta(days=day)}")


def day_of(file: PurePath) -> int:
    return (date.fromisoformat(file.parent.name.removeprefix("date=")) - _EPOCH).days


def scan(files: Sequence[Path]) -> str:
    """SQL for the rows of these files."""
    names = ", ".join("'" + str(file).replace("'", "''") + "'" for file in files)
    return f"read_parquet([{names}], hive_partitioning = false, union_by_name = true)"
