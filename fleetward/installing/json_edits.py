"""Edits JSON text in place, so that its comments, order and layout stay as they are.

A path is the keys and indexes that lead to a value. Comments are `//` and `/* */`.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

JsonPath = Sequence[str | int]

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|(//[^\r\n]*|/\*.*?\*/)', re.DOTALL)
_SEPARATORS = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"[ \t]*")
_FIRST_INDENT = re.compile(r'^([ \t]+)"', re.MULTILINE)
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class _Item:
    """A member of an object, or an element of an array."""

    key: str | int
    start: int  # of its key, if it has one
    value_start: int
    end: int


def loads(text: str) -> Any:
    """Raises JSONDecodeError, with the line as it is in the text."""
    return json.loads(_without_comments(text))


def appended(text: str, path: JsonPath, value: Any, key: str | None = None) -> str:
    """Adds a last element to the array at that path or, with `key`, a member to the object."""
    plain = _without_comments(text)
    start, items, closing = _container(plain, path)
    newline = "\r\n" if "\r\n" in text else "\n"
    step = first[1] if (first := _FIRST_INDENT.search(plain)) else "  "
    outer = _indent_at(plain, start)
    lines = (f"{json.dumps(key)}: " * bool(key) + json.dumps(value, indent=step)).split("\n")
    added = "".join(newline + outer + step + line for line in lines)
    at = len(text[:closing].rstrip())  # after any comment on the last item
    if not items:
        return text[:at] + added + newline + outer + text[closing:]
    return f"{text[: items[-1].end]},{text[items[-1].end : at]}{added}{text[at:]}"


def removed(text: str, path: JsonPath) -> str:
    plain = _without_comments(text)
    start, items, closing = _container(plain, path[:-1])
    item = _named(items, path[-1])
    before = text[: item.start].rstrip()
    after = text[item.end :]
    if len(items) == 1 and len(before) == start + 1 and not text[item.end : closing].strip():
        return before + text[closing:]
    if before.rpartition("\n")[2] != plain[: len(before)].rpartition("\n")[2]:
        # That line has a comment, which must not run on into what follows the item.
        before = before if re.match(r",?[ \t]*\r?\n", after) else text[: item.start]
    if item is not items[-1]:
        comma = plain.index(",", item.end) - item.end
        after = after[:comma] + after[comma + 1 :]
    elif len(items) > 1:
        comma = plain.rindex(",", 0, item.start)
        before = before[:comma] + before[comma + 1 :]
    return before + after


def _without_comments(text: str) -> str:
    """Blanks them, so that every position stays the same."""
    return _STRING_OR_COMMENT.sub(
        lambda found: re.sub(r"[^\r\n]", " ", found[1]) if found[1] else found[0], text
    )


def _container(plain: str, path: JsonPath) -> tuple[int, list[_Item], int]:
    """Returns the positions of its brackets, and its items between them."""
    start = _skip(plain, 0)
    for key in path:
        start = _named(_items(plain, start)[0], key).value_start
    return start, *_items(plain, start)


def _items(plain: str, start: int) -> tuple[list[_Item], int]:
    items: list[_Item] = []
    at = _skip(plain, start + 1)
    while plain[at] not in "]}":
        key, value_start = len(items), at
        if plain[start] == "{":
            key, key_end = _DECODER.raw_decode(plain, at)
            value_start = _skip(plain, key_end)
        end = _DECODER.raw_decode(plain, value_start)[1]
        items.append(_Item(key, at, value_start, end))
        at = _skip(plain, end)
    return items, at


def _named(items: list[_Item], key: str | int) -> _Item:
    """Of two members with one key, parsers take the last."""
    return [item for item in items if item.key == key][-1]


def _skip(plain: str, at: int) -> int:
    found = _SEPARATORS.match(plain, at)
    return found.end() if found else at


def _indent_at(plain: str, at: int) -> str:
    found = _INDENT.match(plain, plain.rfind("\n", 0, at) + 1)
    return found[0] if found else ""
