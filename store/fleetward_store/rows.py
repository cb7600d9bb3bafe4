"""Turns dataclasses into Arrow tables. Times are Unix seconds outside the database."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import orjson
import pyarrow as pa

Columns = dict[str, str]  # the SQL type of each

TIMESTAMP = "TIMESTAMP WITH TIME ZONE"

ARROW_TYPES = {
    "BIGINT": pa.int64(),
    "INTEGER": pa.int32(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "VARCHAR": pa.large_string(),
    "VARCHAR[]": pa.list_(pa.string()),
    "JSON": pa.large_string(),
    TIMESTAMP: pa.float64(),
}


def to_arrow(rows: Sequence[Any], sql_types: Columns) -> pa.Table:
    """One column for each field of the rows, which are all of one dataclass."""
    columns = {}
    for field in fields(rows[0]):
        values = [getattr(row, field.name) for row in rows]
        if sql_types[field.name] == "JSON":
            values = _as_json(values)
        columns[field.name] = pa.array(values, ARROW_TYPES[sql_types[field.name]])
    return pa.table(columns)


def _as_json(values: list[Any]) -> list[bytes | None]:
    encoded: list[bytes | None] = []
    previous, text = None, None
    for value in values:
        if value is not previous:  # a run of records shares one resource
            previous, text = value, None if value is None else orjson.dumps(value)
        encoded.append(text)
    return encoded
