"""Converts a query's Arrow result into rows of values that JSON can hold."""

import math
from base64 import b64encode
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa

from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError


def plain_rows(stream: bytes) -> list[Row]:
    table = pa.ipc.open_stream(stream).read_all()
    names: list[str] = []
    for name in table.column_names:  # a join can give two columns one name
        while name in names:
            name += "_"
        names.append(name)
    try:
        rows = table.rename_columns(names).to_pylist()
    except (ValueError, OverflowError) as error:
        raise FleetwardError(f"a value cannot be shown ({error}); cast it to VARCHAR") from error
    return [{name: _plain(value) for name, value in row.items()} for row in rows]


def _plain(value: object) -> object:
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else None
        case Decimal():
            return int(value) if value == value.to_integral_value() else float(value)
        case datetime():
            moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
            return f"{moment.isoformat()}Z"
        case pa.MonthDayNano():  # as seconds, by DuckDB's own rule for months
            return (value.months * 30 + value.days) * 86_400 + value.nanoseconds / 1e9
        case bytes():
            return b64encode(value).decode()
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
    return str(value)
