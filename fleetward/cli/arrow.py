"""Converts a query's Arrow result into rows of values that JSON can hold."""

import math
from base64 import b64encode
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa

from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_store.query_result import result_table, seconds_in


def plain_rows(stream: bytes) -> list[Row]:
    try:
        rows = result_table(stream).to_pylist()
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
        case pa.MonthDayNano():
            return seconds_in(value)
        case bytes():
            return b64encode(value).decode()
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
    return str(value)
