"""Writes, reads and identifies the Parquet files of exports and of the archive.

Each file's metadata names its table and its format version.
"""

import math
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fleetward_core.errors import FleetwardError
from fleetward_store.connection import Cursor, arrow_schema
from fleetward_store.memory import trim_cache

FORMAT_VERSION = 2  # files of earlier versions only lack columns
DRAFT_SUFFIX = ".draft"

_FORMAT_KEY, _TABLE_KEY = b"fleetward.format", b"fleetward.table"
_MAGIC = b"PAR1"
_BATCH_ROWS = 8192
_BATCH_BYTES = 4 * 2**20  # one row may be megabytes


def table_batches(cursor: Cursor, table: str, condition: str = "true") -> Iterator[pa.RecordBatch]:
    """Streams a table's rows, a few megabytes at a time. Needs a snapshot's cursor.

    DuckDB's own batches go by rows, so this measures the rows first and then reads ranges of them.
    """
    texts = [field.name for field in arrow_schema(cursor, table) if field.type == pa.string()]
    size = " + ".join(f"coalesce(strlen({name}), 0)" for name in texts)
    rows, ranges = f"FROM {table} WHERE {condition}", []
    for sizes in cursor.sql(f"SELECT rowid, {size} AS size {rows}").to_arrow_reader(_BATCH_ROWS):
        trim_cache(cursor)
        batch_of_row = np.cumsum(sizes["size"].to_numpy()) // _BATCH_BYTES
        starts = np.flatnonzero(np.diff(batch_of_row)) + 1
        ranges += [(ids[0], ids[-1]) for ids in np.split(sizes["rowid"].to_numpy(), starts)]
    for first, last in ranges:
        trim_cache(cursor)
        yield from cursor.sql(f"{rows} AND rowid BETWEEN {first} AND {last}").to_arrow_reader()


def file_batches(content: Any, columns: Collection[str]) -> Iterator[pa.RecordBatch]:
    """Streams those of the columns that an open Parquet file has, a few megabytes at a time."""
    with pq.ParquetFile(content, pre_buffer=False, buffer_size=2**20) as source:
        names = [name for name in columns if name in source.schema_arrow.names]
        for number in range(source.num_row_groups):
            group = source.metadata.row_group(number)
            parts = 1 + group.total_byte_size // (2 * _BATCH_BYTES)
            rows = max(1, math.ceil(group.num_rows / parts))
            yield from source.iter_batches(rows, [number], names, use_threads=False)


def write_file(batches: Iterable[pa.RecordBatch], schema: pa.Schema, table: str, file: Path) -> int:
    """Writes the batches to a file, atomically and durably. Returns the number of rows."""
    schema = schema.with_metadata({_FORMAT_KEY: str(FORMAT_VERSION), _TABLE_KEY: table})
    draft, rows = file.with_name(file.name + DRAFT_SUFFIX), 0
    try:
        with draft.open("wb") as sink:
            draft.chmod(0o600)
            # Without a dictionary, a group's recorded size is what it takes to read it.
            with pq.ParquetWriter(sink, schema, compression="zstd", use_dictionary=False) as writer:
                for batch in filter(len, batches):
                    writer.write_batch(batch)
                    rows += len(batch)
            sink.flush()
            os.fsync(sink.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(file.parent)
    return rows


def sync_folder(folder: Path) -> None:
    """Flushes a folder, because a new file's name does not survive a power cut until then."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def is_parquet(file: Path) -> bool:
    if not file.is_file() or file.name.endswith(DRAFT_SUFFIX):
        return False
    with file.open("rb") as content:
        return content.read(len(_MAGIC)) == _MAGIC


def marks(file: Path) -> tuple[str, str] | None:
    """The table and the format version of a Parquet file, if we wrote it."""
    try:
        with file.open("rb") as content:
            metadata = pq.read_schema(content).metadata or {}
    except (OSError, pa.ArrowException) as error:
        raise FleetwardError(f"{file} is damaged or cut short: {error}") from error
    if _FORMAT_KEY not in metadata or _TABLE_KEY not in metadata:
        return None
    table, version = (metadata[key].decode(errors="replace") for key in (_TABLE_KEY, _FORMAT_KEY))
    return table, version
