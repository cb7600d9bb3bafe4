"""Converts any Python value to a span attribute: a number, or text of bounded length."""

from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Real
from zlib import crc32

import orjson

Values = Mapping[str, object]

_KEPT_CHARS = 4000  # characters kept from each end
_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS


def attributes_of(values: Values) -> dict[str, str | float]:
    return {key: _attribute(value) for key, value in values.items() if value is not None}


def _attribute(value: object) -> str | float:
    # Not only int and float: counts often come from numpy, and prices as a Decimal.
    if not isinstance(value, str | bool) and isinstance(value, Real | Decimal):
        with suppress(ArithmeticError, TypeError, ValueError):
            number = int(value) if isinstance(value, Integral) else float(value)
            if abs(number) < 2**63:
                return number
    return as_text(value)


def as_text(value: object, checksum: bool = False) -> str:
    """Converts a value to text, and never raises. Equal values give equal text, to show loops.

    With `checksum`, long values that differ only in the part that is cut give different text.
    """
    try:
        text = value if isinstance(value, str) else _serialised(value)
    except Exception:  # such as a __repr__ that fails
        return f"<{type(value).__name__}>"
    if len(text) > 2 * _KEPT_CHARS:
        cut = f"{len(text) - 2 * _KEPT_CHARS} characters"
        cut += f", CRC {crc32(text.encode(errors='replace')):08x}" if checksum else ""
        text = f"{text[:_KEPT_CHARS]} [{cut}] {text[-_KEPT_CHARS:]}"
    return text if text.isascii() else text.encode(errors="replace").decode()


def error_text(error: BaseException) -> str:
    try:
        words = str(error)
    except Exception:
        words = ""
    return as_text(type(error).__name__ + (f": {words}" if words else ""))


def _serialised(value: object) -> str:
    try:
        return orjson.dumps(value, default=repr, option=_OPTIONS).decode()
    except orjson.JSONEncodeError:
        return repr(value)
