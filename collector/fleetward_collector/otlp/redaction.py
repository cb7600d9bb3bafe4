"""Redacts secrets from an OTLP request before it is forwarded, by the same rules as the store."""

from collections.abc import Callable
from functools import cache
from typing import Any

from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from fleetward_core.redaction import redacted, redacted_value


def redact_message(message: Message) -> None:
    message.DiscardUnknownFields()  # unknown fields cannot be checked for secrets
    _redact(message, cache(redacted))


def _redact(message: Message, change: Callable[[str], str]) -> None:
    for field, value in message.ListFields():
        if isinstance(value, str):
            setattr(message, field.name, change(value))
        elif isinstance(value, AnyValue):
            _write(value, redacted_value(_read(value), change=change))
        elif isinstance(value, Message):
            _redact(value, change)
        elif field.message_type is KeyValue.DESCRIPTOR:
            for pair in value:
                _write(pair.value, redacted_value(_read(pair.value), pair.key, change))
                pair.key = change(pair.key)
        elif field.message_type is not None:
            for item in value:
                _redact(item, change)
        elif field.type == field.TYPE_STRING:
            value[:] = [change(item) for item in value]


def _read(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [_read(item) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: _read(pair.value) for pair in value.kvlist_value.values}
        case "bytes_value":
            return value.bytes_value.decode("latin-1")
        case _:
            return kind and getattr(value, kind)


def _write(value: AnyValue, safe: Any) -> None:
    if isinstance(safe, list):
        for item, safe_item in zip(value.array_value.values, safe, strict=True):
            _write(item, safe_item)
    elif isinstance(safe, dict):
        _write_pairs(value, safe)
    elif isinstance(safe, str) and value.HasField("bytes_value"):
        value.bytes_value = safe.encode("latin-1", errors="replace")
    elif isinstance(safe, str):
        value.string_value = safe


def _write_pairs(value: AnyValue, safe: dict[str, Any]) -> None:
    """Redacted keys may have become equal, so each pair is found by its new key."""
    pairs = value.kvlist_value.values
    last = {redacted(pair.key): index for index, pair in enumerate(pairs)}
    kept = set(last.values())
    for key, index in last.items():
        pairs[index].key = key
        _write(pairs[index].value, safe[key])
    for index in reversed(range(len(pairs))):
        if index not in kept:
            del pairs[index]
