"""Takes keys, tokens and passwords out of rows, and cuts overlong text.

The patterns run in RE2, whose time is linear in the text. One pass over the rows as they will be
stored finds the few cells that may hold a secret, and only those are taken apart.
"""

from collections.abc import Callable
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from fleetward_core.redaction import REDACTED, RULES, SECRET_KEY, SUSPECT, URL_PASSWORD
from fleetward_store.rows import Columns

MAX_TEXT = 65_536

# Other rows and the panes are found by these, so they have to stay as they are.
_IDENTIFIERS = ("instance", "conversation", "trace_id", "span_id", "parent_span_id")


def redact(rows: pa.Table, types: Columns) -> pa.Table:
    names = [
        name
        for name in rows.column_names
        if types[name] in ("JSON", "VARCHAR") and name not in _IDENTIFIERS
    ]
    # As one array, since Arrow compiles the pattern anew for each.
    cells = pa.concat_arrays([chunk for name in names for chunk in rows[name].chunks])
    suspect = pc.or_(
        pc.match_substring_regex(cells.view(pa.large_binary()), SUSPECT),
        pc.greater(pc.binary_length(cells), MAX_TEXT),
    ).fill_null(False)
    for position, name in enumerate(names):
        chosen = suspect.slice(position * len(rows), len(rows))
        if chosen.true_count:
            column = cells.slice(position * len(rows), len(rows))
            cleaned = _clean(column.filter(chosen).to_pylist(), types[name] == "JSON")
            column = pc.replace_with_mask(column, chosen, pa.array(cleaned, column.type))
            rows = rows.set_column(rows.column_names.index(name), name, column)
    return rows


def _clean(cells: list[str], are_json: bool) -> list[str]:
    values = {cell: orjson.loads(cell) if are_json else cell for cell in set(cells)}
    found: dict[str, str] = {}
    for value in values.values():
        _with_text(value, lambda text: found.setdefault(text, text))
    texts = pa.array(list(found), pa.large_binary())  # a pattern for bytes compiles faster
    for rule in RULES:
        texts = pc.replace_substring_regex(texts, rule, rf"\1{REDACTED}")
    texts = pc.replace_substring_regex(texts, URL_PASSWORD, rf"\1{REDACTED}@")
    safe = dict(zip(found, map(_cut, texts.cast(pa.large_string()).to_pylist()), strict=True))
    for cell, value in values.items():
        cleaned = _with_text(value, safe.__getitem__)
        values[cell] = orjson.dumps(cleaned).decode() if are_json else cleaned
    return [values[cell] for cell in cells]


def _with_text(value: Any, change: Callable[[str], str], label: str = "") -> Any:
    """A copy with every string changed. One whose key or flag names a secret is dropped whole."""
    if isinstance(value, str):
        return REDACTED if value and SECRET_KEY.search(label[-24:]) else change(value)
    if isinstance(value, dict):
        return {change(key): _with_text(item, change, key) for key, item in value.items()}
    if isinstance(value, list):
        flags = (item if isinstance(item, str) and item[:2] == "--" else label for item in value)
        return [
            _with_text(item, change, before)
            for item, before in zip(value, [label, *flags], strict=False)
        ]
    return value


def _cut(text: str) -> str:
    if len(text) <= MAX_TEXT:
        return text
    note = f"[cut from {len(text)} characters]"
    return text[: MAX_TEXT - len(note)] + note
