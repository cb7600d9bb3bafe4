"""Reads the Parquet files of an export or the archive back into batches of records."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from enum import Enum
from functools import cache
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints

import orjson
import pyarrow as pa

from fleetward_core.errors import FleetwardError
from fleetward_core.events import TelemetryEvent
from fleetward_core.records import Batch, Log, MetricPoint, Span
from fleetward_store.database import Database
from fleetward_store.parquet import FORMAT_VERSION, file_batches, is_parquet, marks
from fleetward_store.rows import ARROW_TYPES, TIMESTAMP, Columns

_ROWS: dict[str, type] = {
    "events": TelemetryEvent,
    "spans": Span,
    "logs": Log,
    "metrics": MetricPoint,
}


def read_export(file: Path, problems: list[str]) -> Iterator[Batch]:
    """One file of an export or of the archive. What cannot be read is added to `problems`."""
    try:
        if (table := _table_of(file)) in _ROWS:
            yield from (Batch(**{table: rows}) for rows in _rows(file, table))
        elif table:
            yield Batch()  # a table such as `incidents`, which is not imported
    except FleetwardError as error:
        problems.append(str(error))
    except (OSError, ValueError, TypeError, pa.ArrowException) as error:
        problems.append(f"{file} cannot be read: {getattr(error, 'strerror', None) or error}")


def _table_of(file: Path) -> str:
    """Returns the name of the file's table, or "" if fleetward did not write the file."""
    table, version = (is_parquet(file) and marks(file)) or ("", str(FORMAT_VERSION))
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise FleetwardError(
            f"{file} has format version {version}, and this fleetward reads up to "
            f"{FORMAT_VERSION}; upgrade fleetward"
        )
    return table


@cache
def _tables() -> dict[str, Columns]:
    with Database(None) as database:
        return database.tables


def _rows(file: Path, table: str) -> Iterator[list[Any]]:
    make, types = _ROWS[table], _tables()[table]
    hints = get_type_hints(make)
    with file.open("rb") as content:
        for batch in file_batches(content, [field.name for field in fields(make)]):
            names = batch.schema.names
            columns = [_values(batch[name], name, types[name], hints[name]) for name in names]
            yield [make(**dict(zip(names, row, strict=True))) for row in zip(*columns, strict=True)]


def _values(column: pa.Array, name: str, sql_type: str, hint: Any) -> list[Any]:
    if column.null_count and hint is not Any and NoneType not in get_args(hint):
        raise ValueError(f"{name} is missing in a row")
    if sql_type == TIMESTAMP:
        micros = column.cast(pa.timestamp("us", "UTC")).cast(pa.int64()).to_pylist()
        return [None if value is None else value / 1e6 for value in micros]
    values: list[Any] = column.cast(ARROW_TYPES[sql_type]).to_pylist()
    if convert := orjson.loads if sql_type == "JSON" else _enum_in(hint):
        values = [None if value is None else convert(value) for value in values]
    if (shape := get_origin(hint)) in (dict, list) and any(type(v) is not shape for v in values):
        raise ValueError(f"{name} is of the wrong type in a row")
    return values


def _enum_in(hint: Any) -> Callable[[Any], Any] | None:
    options = (hint, *get_args(hint))
    return next((t for t in options if isinstance(t, type) and issubclass(t, Enum)), None)
