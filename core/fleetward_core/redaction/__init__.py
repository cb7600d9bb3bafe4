"""Replaces keys, tokens and passwords by `[redacted]`, in time that is linear in the text."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from fleetward_core.redaction.assignments import is_secret
from fleetward_core.redaction.names import Secrecy, secrecy
from fleetward_core.redaction.rules import linear
from fleetward_core.redaction.scanner import HINTS, hints_in, secrets_in

__all__ = ["REDACTED", "first_suspect", "may_hold_secret", "redacted", "redacted_value"]

REDACTED = "[redacted]"

_NAME_KEYS = ("name", "Name", "key", "Key", "ParameterKey")
_VALUE_KEYS = frozenset({"value", "Value", "ParameterValue", "stringValue", "default"})
_JSON_START = re.compile(r'\s*[\[{"]')
_LEAST_PIN = 1000
_ANY_HINT = "|".join(HINTS)
_MOST_CLEARED = 20_000

# The hashes of texts that have a hint but no secret. A text comes back in its event's excerpt, in
# its record, and in each later request of its conversation.
_cleared: set[int] = set()


def first_suspect(content: bytes, start: int = 0) -> int | None:
    """Returns the offset of the first possible secret, or None. Much faster than redacting."""
    found = linear(_ANY_HINT).search(content, start)
    return found.start() if found else None


def may_hold_secret(text: str) -> bool:
    return bool(hints_in(text.encode(errors="replace")))


def redacted(text: str) -> str:
    """Returns the text with secrets replaced. JSON stays valid, and other text is unchanged."""
    if hash(text) in _cleared:
        return text
    content = text.encode(errors="replace")
    if not (hints := hints_in(content)):
        return text
    if (safe := _redacted_suspect(text, content, hints)) is text:
        if len(_cleared) >= _MOST_CLEARED:
            _cleared.clear()
        _cleared.add(hash(text))
    return safe


def redacted_value(value: Any, name: str = "", change: Callable[[str], str] = redacted) -> Any:
    """Copies JSON data, replacing strings under a secret's key and passing others to `change`."""
    if isinstance(value, str):
        level = secrecy(name)
        return REDACTED if level and is_secret(value, level) else change(value)
    if isinstance(value, dict):
        return _redacted_object(value, name, change)
    if isinstance(value, list):
        return _redacted_list(value, name, change)
    is_pin = type(value) is int and value >= _LEAST_PIN and "pass" in name.lower()
    return REDACTED if is_pin and secrecy(name) is Secrecy.CERTAIN else value


def _redacted_suspect(text: str, content: bytes, hints: list[int]) -> str:
    if _JSON_START.match(text):
        with suppress(ValueError, RecursionError):
            return _redacted_json(text)
    spans = secrets_in(content, hints)
    return _without(content, spans) if spans else text


def _redacted_json(text: str) -> str:
    value = _DECODER.decode(text)
    if (safe := redacted_value(value)) == value:
        return text
    written = json.dumps(safe, ensure_ascii=False, indent=2 if "\n" in text.strip() else None)
    return written.encode(errors="backslashreplace").decode()  # escapes lone surrogates


def _with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("a repeated key would hide its first value")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_with_unique_keys)


def _redacted_object(
    value: Mapping[str, Any], name: str, change: Callable[[str], str]
) -> dict[str, Any]:
    given = name
    if not value.keys().isdisjoint(_VALUE_KEYS):
        given = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), name)
    safe = {
        change(key): redacted_value(item, given if key in _VALUE_KEYS else key, change)
        for key, item in value.items()
    }
    if value.get("kind") == "Secret":  # a Kubernetes Secret
        for key in ("data", "stringData"):
            if isinstance(safe.get(key), dict):
                safe[key] = dict.fromkeys(safe[key], REDACTED)
    return safe


def _redacted_list(items: list[Any], name: str, change: Callable[[str], str]) -> list[Any]:
    if len(items) > 1 and all(isinstance(item, str) for item in items):
        items = _redacted_together(items)
    safe, label = [], name
    for item in items:
        safe.append(redacted_value(item, label, change))
        is_flag = isinstance(item, str) and item.startswith("--") and "=" not in item
        label = item if is_flag else name
    return safe


def _redacted_together(items: Sequence[str]) -> list[str]:
    """Redacts strings as one text, since a secret may span arguments or lines."""
    parts = [item.encode(errors="replace") for item in items]
    joined = b" ".join(parts)
    spans = secrets_in(joined, hints_in(joined))[::-1]
    safe, start = [], 0
    for item, part in zip(items, parts, strict=True):
        end, within = start + len(part), []
        while spans and spans[-1][0] < end:
            first, last = spans.pop()
            within.append((max(first - start, 0), min(last, end) - start))
            if last > end + 1:
                spans.append((end + 1, last))
                break
        # JSON is left to `redacted`, which keeps it valid.
        safe.append(_without(part, within) if within and not _JSON_START.match(item) else item)
        start = end + 1
    return safe


def _without(content: bytes, spans: Sequence[tuple[int, int]]) -> str:
    starts = [0, *(end for _, end in spans)]
    ends = [*(start for start, _ in spans), len(content)]
    kept = (content[start:end] for start, end in zip(starts, ends, strict=True))
    return REDACTED.encode().join(kept).decode(errors="replace")
