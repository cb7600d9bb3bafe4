"""Turns dataclasses into Arrow tables. Times are Unix seconds outside the database."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any

import orjson
import pyarrow as pa

Columns = dict[str, str]  # the SQL type of each
Rewrite = Callable[[pa.Table, Columns], pa.Table]  # such as redaction

TIMESTAMP = "TIMESTAMP WITH TIME ZONE"

_REWRITE_BYTES = 2 * 2**20  # at a time, since a rewrite makes many copies of what it is given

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


def to_arrow(rows: Sequence[Any], sql_types: Columns, rewrites: Sequence[Rewrite] = ()) -> pa.Table:
    """One column for each field of the rows, which are all of one dataclass."""
    columns = {}
    for name in (field.name for field in fields(rows[0])):
        values = list(map(attrgetter(name), rows))
        cells = _as_json(values) if sql_types[name] == "JSON" else values
        columns[name] = pa.array(cells, ARROW_TYPES[sql_types[name]])
    table = pa.table(columns)
    step = max(1, len(table) * _REWRITE_BYTES // table.get_total_buffer_size())
    pieces = [table.slice(start, step) for start in range(0, len(table), step)]
    for rewrite in rewrites:
        pieces = [rewrite(piece, sql_types) for piece in pieces]
    return pa.concat_tables(pieces)


def _as_json(values: Sequence[Any]) -> list[str | None]:
    """Decoded at once, since each of orjson's results holds a buffer of some kilobytes."""
    encoded: list[str | None] = []
    previous, text = None, None
    for value in values:
        if value is not previous:  # a run of records shares one resource
            previous, text = value, None if value is None else orjson.dumps(value).decode()
        encoded.append(text)
    return encoded
