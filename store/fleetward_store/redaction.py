"""Redacts keys, tokens and passwords from rows before they are stored, and cuts overlong text.

One pass over the rows as they will be stored finds the cells that may hold a secret, and only
those are taken apart.
"""

from functools import cache

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fleetward_core.redaction import first_suspect, redacted, redacted_value
from fleetward_store.rows import Columns

MAX_TEXT = 65_536
_MOST_REDACTED = 2 * MAX_TEXT

# These columns are keys to other rows and to panes, so they must not change.
_IDENTIFIERS = ("instance", "conversation", "trace_id", "span_id", "parent_span_id")
_HASHES = ("call_sketch", "result_sketch")
_LEFT_ALONE = frozenset({*_IDENTIFIERS, *_HASHES})
_TEXTS = ("JSON", "VARCHAR")


def redact(rows: pa.Table, types: Columns) -> pa.Table:
    columns = {
        name: column
        for name, column in zip(rows.column_names, rows.columns, strict=True)
        if types[name] in _TEXTS and name not in _LEFT_ALONE and column.null_count < len(rows)
    }
    if not columns:
        return rows
    cells = pa.concat_arrays([chunk for column in columns.values() for chunk in column.chunks])
    suspect = _suspects(cells).reshape(len(columns), len(rows))
    for name, chosen in zip(columns, suspect, strict=True):
        if not chosen.any():
            continue
        column, mask = columns[name].combine_chunks(), pa.array(chosen)
        cleaned = _clean(column.filter(mask).to_pylist(), types[name] == "JSON")
        column = pc.replace_with_mask(column, mask, pa.array(cleaned, column.type))
        rows = rows.set_column(rows.column_names.index(name), name, column)
    return rows


def _suspects(cells: pa.Array) -> NDArray[np.bool_]:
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
    return np.asarray(suspect)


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
