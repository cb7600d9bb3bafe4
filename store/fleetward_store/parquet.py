"""Writes and identifies the Parquet files of exports and of the archive.

Each file's metadata names its table and its format version.
"""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fleetward_core.errors import FleetwardError
from fleetward_store.connection import Cursor

FORMAT_VERSION = 2  # files of earlier versions only lack columns
DRAFT_SUFFIX = ".draft"

_FORMAT_KEY, _TABLE_KEY = b"fleetward.format", b"fleetward.table"
_MAGIC = b"PAR1"
_GROUP_ROWS = 4096  # one row may be hundreds of kilobytes


def write_file(cursor: Cursor, sql: str, table: str, file: Path) -> int:
    """Writes a query's result to a file, atomically and durably. Returns the number of rows."""
    reader = cursor.sql(sql).to_arrow_reader(batch_size=_GROUP_ROWS)
    schema = reader.schema.with_metadata({_FORMAT_KEY: str(FORMAT_VERSION), _TABLE_KEY: table})
    draft, rows = file.with_name(file.name + DRAFT_SUFFIX), 0
    try:
        with draft.open("wb") as sink:
            draft.chmod(0o600)
            with pq.ParquetWriter(sink, schema, compression="zstd") as writer:
                for batch in reader:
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
