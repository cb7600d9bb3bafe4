"""Tables that show text without interpreting it, and can be sorted, searched and downloaded."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import streamlit as st

from fleetward_core.client import Row
from fleetward_core.formatting import cells
from fleetward_core.formatting.figures import Figure
from fleetward_core.text import inert, with_local_times
from fleetward_core.views.status import IncidentRow
from fleetward_dashboards import links

_ROW_PX = 35
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")  # noqa: RUF001 (some spreadsheets take the wide forms)
_OPEN = " "  # the heading of the column of buttons


def as_frame(rows: Sequence[Row]) -> pa.Table:
    """Escapes rows for the browser. Charts use it too, as their data can also be downloaded."""
    return pa.Table.from_pylist(
        [{key: _escaped(cell) for key, cell in row.items()} for row in rows]
    )


def _escaped(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless a quote comes first."""
    if not isinstance(cell, str):
        return cell
    text = inert(cell)
    return f"'{text}" if text != "-" and _FORMULA.match(text) else text


def _sortable(rows: Sequence[Row]) -> Any:
    """A column of `Figure`s holds their values, and shows their text."""
    frame = as_frame(rows)
    names = [n for n in frame.column_names if all(isinstance(row.get(n), Figure) for row in rows)]
    if not names:
        return frame
    formats = {}
    for name in names:
        values, texts = _values_and_texts(row[name] for row in rows)
        frame = frame.set_column(frame.column_names.index(name), name, pa.array(values))
        formats[name] = texts.get
    return frame.to_pandas(integer_object_nulls=True).style.format(formats, na_rep="-")


def _values_and_texts(figures: Iterable[Figure]) -> tuple[list[object], dict[object, str]]:
    """pandas finds a text by its value, so equal values with other texts are set a hair apart."""
    values: list[object] = []
    texts: dict[object, str] = {}
    for cell in figures:
        value, text = cell.value, str(_escaped(cell))
        while texts.setdefault(value, text) != text and isinstance(value, int | float):
            value = math.nextafter(value, math.inf)
        values.append(value)
    return values, texts


def table(
    key: str,
    rows: Sequence[Row],
    columns: Mapping[str, Any] | None = None,
    opens: tuple[str, Sequence[object]] | None = None,
    rows_in_view: int = 12,
) -> None:
    """`opens` is a page, and for each row the subject that its button opens there."""
    config = dict(columns or {})
    if opens:
        path, subjects = opens
        rows = [{_OPEN: "View ›", **row} for row in rows]
        config[_OPEN] = st.column_config.ButtonColumn(
            width=56,
            pinned=True,
            type="tertiary",
            key=f"open {key}",
            on_click=lambda: links.go_soon(path, subjects[st.session_state[f"open {key}"].row]),
        )
    fits = len(rows) <= rows_in_view
    st.container(key=f"table-{key}").dataframe(
        _sortable(rows),
        key=key,
        column_config=config,
        hide_index=True,
        height="content" if fits else _ROW_PX * (rows_in_view + 1),
        placeholder="-",
    )


def evidence_of(row: IncidentRow) -> str:
    return with_local_times(row.evidence, row.detected_at)


def incidents(rows: Sequence[IncidentRow], if_none: str) -> None:
    if not rows:
        st.caption(if_none)
        return
    shown = [
        # What matters most comes first, as a phone shows little more.
        dict.fromkeys(("ID", "Kind", "Instance", "Detected", "Review"))
        | cells.of_incident(replace(row, verdict=None, acknowledged_at=None))
        | {"ID": row.id, "Review": ", ".join(cells.marks_of(row)), "Evidence": evidence_of(row)}
        for row in rows
    ]
    columns = {"ID": st.column_config.NumberColumn(width=56, format="plain", pinned=True)}
    table("incidents", shown, columns, ("incident", [row.id for row in rows]), rows_in_view=8)
