"""Redacts keys, tokens and passwords from rows before they are stored, and cuts overlong text.

One pass over the rows as they will be stored finds the cells that may hold a secret, and only
those are taken apart.
"""

from functools import cache

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from fleetward_core.redaction import first_suspect, redacted, redacted_value
from fleetward_store.rows import Columns

MAX_TEXT = 65_536
_MOST_REDACTED = 2 * MAX_TEXT

# These columns are keys to other rows and to panes, so they must not change.
_IDENTIFIERS = ("instance", "conversation", "trace_id", "span_id", "parent_span_id")
_HASHES = ("call_sketch", "result_sketch")


def redact(rows: pa.Table, types: Columns) -> pa.Table:
    names = [
        name
        for name in rows.column_names
        if types[name] in ("JSON", "VARCHAR") and name not in (*_IDENTIFIERS, *_HASHES)
    ]
    cells = pa.concat_arrays([chunk for name in names for chunk in rows[name].chunks])
    suspect = _suspects(cells)
    for position, name in enumerate(names):
        chosen = suspect.slice(position * len(rows), len(rows))
        if chosen.true_count:
            column = cells.slice(position * len(rows), len(rows))
            cleaned = _clean(column.filter(chosen).to_pylist(), types[name] == "JSON")
            column = pc.replace_with_mask(column, chosen, pa.array(cleaned, column.type))
            rows = rows.set_column(rows.column_names.index(name), name, column)
    return rows


def _suspects(cells: pa.Array) -> pa.Array:
    """Searches the cells as one text. Arrow's own search would compile the pattern each time."""
    empty, newline = pa.scalar("", cells.type), pa.scalar("\n", cells.type)
    lines = pc.binary_join_element_wise(cells.fill_null(empty), empty, newline)
    lengths = pc.binary_length(lines).to_numpy()
    ends = np.cumsum(lengths)
    content = lines.buffers()[2].to_pybytes()[: lengths.sum()]
    suspect, start = lengths > MAX_TEXT, 0
    while (found := first_suspect(content, start)) is not None:
        cell = ends.searchsorted(found, side="right")
        suspect[cell], start = True, int(ends[cell])
    return pa.array(suspect)


def _clean(cells: list[str], are_json: bool) -> list[str]:
    change = cache(_redacted_and_cut)  # keys and many values repeat from row to row
    safe = {
        cell: orjson.dumps(redacted_value(orjson.loads(cell), change=change)).decode()
        if are_json
        else change(cell)
        for cell in set(cells)
    }
    return [safe[cell] for cell in cells]


def _redacted_and_cut(text: str) -> str:
    """Redacts before cutting, since half of a secret may not look like one."""
    safe = redacted(text[:_MOST_REDACTED])
    if len(safe) <= MAX_TEXT and len(text) <= _MOST_REDACTED:
        return safe
    note = f"[cut from {len(text)} characters]"
    return safe[: MAX_TEXT - len(note)] + note
