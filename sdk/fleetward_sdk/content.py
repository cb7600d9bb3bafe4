"""Converts any Python value to a span attribute: a number, or text of bounded length."""

import pickle
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Real
from random import SystemRandom
from zlib import crc32

import orjson

Values = Mapping[str, object]

_KEPT_CHARS = 4000  # characters kept from each end
_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS
_MOST_STATE_BYTES = 2**20
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_LETTERS = str.maketrans("0123456789", "ghijklmnop")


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
        cut += f", CRC {_word(crc32(text.encode(errors='replace')))}" if checksum else ""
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
        return orjson.dumps(value, default=_described, option=_OPTIONS).decode()
    except orjson.JSONEncodeError:
        return repr(value)


def _described(value: object) -> str:
    """Its repr, and a checksum if that hides its content, so that unequal values are no loop."""
    text = repr(value)
    if not (text.startswith("<") or "..." in text or _ADDRESS.search(text)):
        return text
    if isinstance(value, Iterator | AsyncIterator):  # what it will yield cannot be known
        return f"{text} [{_word(SystemRandom().getrandbits(32))}]"
    state = _Checksum()
    try:
        with suppress(_EnoughError):
            pickle.dump(value, state, pickle.HIGHEST_PROTOCOL)
    except Exception:  # such as a connection, which only its address tells from another
        return text
    return f"{_ADDRESS.sub('', text)} [CRC {_word(state.crc)}]"


def _word(number: int) -> str:
    """In letters, since calls that differ only in digits are taken to differ in a counter."""
    return f"{number:08x}".translate(_LETTERS)


class _EnoughError(Exception):
    pass


class _Checksum:
    """A file that sums what is written, and stops a writer that would take long."""

    def __init__(self) -> None:
        self.crc = self._size = 0

    def write(self, data: bytes) -> None:
        raw = pickle.PickleBuffer(data).raw()
        self.crc, self._size = crc32(raw, self.crc), self._size + len(raw)
        if self._size > _MOST_STATE_BYTES:
            raise _EnoughError
