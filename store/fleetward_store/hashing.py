"""Replaces what agents and people wrote with hashes, when `store.content` is "hashes".

Equal content gives equal hashes, so loops can still be detected.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import orjson
import pyarrow as pa

from fleetward_core.incident_kinds import OPERATOR
from fleetward_core.records import Attributes
from fleetward_store.rows import Columns

# Clients add keys with every release, so this lists what may stay and not what must go.
_DESCRIPTIVE_KEY = re.compile(
    r"(?:^|[._])(?:id|name|type|kind|version|model|provider|role|status|success|decision|timestamp"
    r"|count|tokens|bytes|length|ms|usd|instance|client|activity)\Z"
)
_LABEL = re.compile(r"[\w.:/@+-]{0,100}")
_HASH = re.compile(r"hash:[0-9a-f]{16}")


def hash_content(rows: pa.Table, types: Columns) -> pa.Table:
    for position, name in enumerate(rows.column_names):
        if change := _CONTENT.get(name):
            cells = rows[name].to_pylist()
            changed = {
                cell: orjson.dumps(change(orjson.loads(cell))).decode()
                if types[name] == "JSON"
                else change(cell)
                for cell in set(cells) - {None}
            }
            column = pa.array([changed.get(cell) for cell in cells], rows[name].type)
            rows = rows.set_column(position, name, column)
    return _hash_operators_messages(rows) if "ladder" in rows.column_names else rows


def _hash_operators_messages(decisions: pa.Table) -> pa.Table:
    pairs = zip(decisions["ladder"].to_pylist(), decisions["message"].to_pylist(), strict=True)
    messages = [_hashed(message) if ladder == OPERATOR else message for ladder, message in pairs]
    column = pa.array(messages, decisions["message"].type)
    return decisions.set_column(decisions.column_names.index("message"), "message", column)


def _hashed(value: Any) -> Any:
    """Hashes text and keeps numbers. A structure is hashed whole, as its keys may be content."""
    if not isinstance(value, str | list | dict) or not value:
        return value
    if isinstance(value, str) and _HASH.fullmatch(value):  # from an export
        return value
    content = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    return f"hash:{blake2b(content, digest_size=8).hexdigest()}"


@lru_cache(maxsize=4096)
def _describes(key_ending: str) -> bool:
    return _DESCRIPTIVE_KEY.search(key_ending) is not None


def _attributes(attributes: Attributes) -> Attributes:
    return {
        key: value
        if isinstance(value, str) and _describes(key[-16:]) and _LABEL.fullmatch(value)
        else _hashed(value)
        for key, value in attributes.items()
    }


def _parts(parts: list[Attributes]) -> list[Attributes]:
    """Hashes a span's events or links. Some libraries put a whole log line in an event's name."""
    return [
        _attributes(part) | {"attributes": _attributes(part.get("attributes") or {})}
        for part in parts
    ]


_CONTENT: dict[str, Callable[[Any], Any]] = {
    "attributes": _attributes,
    "resource": _attributes,
    "events": _parts,
    "links": _parts,
    "body": _hashed,
    "status_message": _hashed,
    "detail": _hashed,
    "screen": _hashed,
    # These are only for people to read, so a hash of them would be of no use.
    **dict.fromkeys(
        ("command_line", "program", "file", "error_line", "input_text", "output_text"),
        lambda _: None,
    ),
}
