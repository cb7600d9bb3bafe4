"""Refuses a body that has too many parts, before a parser makes an object of each.

An empty span takes two bytes in a request, and over a hundred once it is parsed.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from google.protobuf.message import Message

from fleetward_collector.otlp.request import TooLargeError, UndecodableError

MAX_MESSAGES = 1_000_000
MAX_JSON_TOKENS = 3_000_000

# A string, the start of an object or an array, or a comma.
_JSON_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[{\[,]')
# https://protobuf.dev/programming-guides/encoding/#structure
_VARINT, _LENGTH_PREFIXED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def check_json(body: bytes) -> None:
    if len(body) > MAX_JSON_TOKENS:
        _check_count(_JSON_TOKEN.finditer(body), MAX_JSON_TOKENS)


def check_protobuf(body: bytes, request: type[Message]) -> None:
    if len(body) > 2 * MAX_MESSAGES:
        try:
            _check_count(_parts(memoryview(body), request.DESCRIPTOR), MAX_MESSAGES)
        except (IndexError, RecursionError) as error:
            raise UndecodableError("not OTLP: a message is cut short or nested too deep") from error


def _check_count(parts: Iterator[object], limit: int) -> None:
    for _ in islice(parts, limit, None):
        raise TooLargeError("the request has too many records or values; send smaller batches")


def _parts(message: memoryview, schema: Any) -> Iterator[object]:
    """Yields once for each message inside this one, and for each eight bytes of a packed list.

    `schema` is its descriptor, whose class depends on which build of protobuf is installed.
    """
    fields, position = schema.fields_by_number, 0
    while position < len(message):
        tag, position = _varint(message, position)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            _, position = _varint(message, position)
        elif wire_type == _LENGTH_PREFIXED:
            length, start = _varint(message, position)
            position, field = start + length, fields.get(number)
            if field and field.message_type:
                yield field
                yield from _parts(message[start:position], field.message_type)
            elif field and field.cpp_type != field.CPPTYPE_STRING:
                yield from range(len(message[start:position]) // 8)
        elif wire_type in _FIXED_SIZES:
            position += _FIXED_SIZES[wire_type]
        else:
            raise UndecodableError(f"not OTLP: a field has wire type {wire_type}")


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    """Returns the number that starts at this position, and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte, position = message[position], position + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value, position
