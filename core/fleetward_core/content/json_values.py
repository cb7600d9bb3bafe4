"""Reads values that may be JSON text, or of another type than expected."""

from typing import Any

import orjson

from fleetward_core.records import Attributes


def json_value(value: Any) -> Any:
    """Parses the value if it is JSON text. Returns None if that text is invalid."""
    if not isinstance(value, str):
        return value
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        return None


def json_object(value: Any) -> Attributes:
    parsed = json_value(value)
    return parsed if isinstance(parsed, dict) else {}


def json_objects(value: Any) -> list[Attributes]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
