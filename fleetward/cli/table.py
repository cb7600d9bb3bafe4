"""Lays out text tables for the terminal. rich's own tables take seconds for a thousand rows."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

from fleetward_core.formatting import state_symbols
from fleetward_core.formatting.cells import Cells
from fleetward_core.text import inert

_GAP = "  "
_LONGEST_WHOLE_WORD = 20
_LEAST_FOR_A_TASK = 30  # a narrower one would take many lines
_BOLD = "1"
_COLOURS: dict[str, str] = {
    **dict.fromkeys(state_symbols.AT_WORK, "32"),
    **dict.fromkeys(state_symbols.HELD_UP, "33"),
    **dict.fromkeys(state_symbols.FAILING, "1;31"),
}

_Columns = list[list[str]]  # each starts with its heading


def lines(
    rows: Sequence[Cells], width: int | None, coloured: bool, spare: Sequence[str] = ()
) -> Iterator[str]:
    """With no width, a row stays on one line. The `spare` columns are dropped if need be."""
    headings, left_out = list(rows[0]), []
    columns = [[inert(heading), *(inert(row[heading]) for row in rows)] for heading in headings]
    for heading in spare:
        if width and _total(_word_widths(columns)) > width:
            del columns[headings.index(heading)]
            headings.remove(heading)
            left_out.append(heading)
    if width and _total(_word_widths(columns)) > width:
        yield from _records(rows, width)
        return
    widths = _fitted(columns, width)
    for number, row in enumerate(zip(*columns, strict=True)):
        styles = [
            _BOLD if number == 0 else _COLOURS.get(cell) if heading == "State" else None
            for heading, cell in zip(headings, row, strict=True)
        ]
        for pieces in zip_longest(*map(_wrapped, row, widths), fillvalue=""):
            yield _GAP.join(
                (f"\x1b[{style}m{piece}\x1b[0m" if coloured and style and piece else piece)
                + " " * (size - cell_len(piece))
                for piece, size, style in zip(pieces, widths, styles, strict=True)
            ).rstrip(" ")
    if width and left_out:
        yield from _wrapped(f"Too narrow for: {', '.join(left_out)}", width)


def _records(rows: Sequence[Cells], width: int) -> Iterator[str]:
    """Prints a line for each cell, for a terminal that is too narrow for columns."""
    for number, row in enumerate(rows):
        yield from [""] * bool(number)
        for heading, cell in row.items():
            yield from _wrapped(inert(f"{heading}: {cell}"), width)


def _total(widths: list[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _word_widths(columns: _Columns) -> list[int]:
    longest = (max(map(cell_len, " ".join(column).split()), default=1) for column in columns)
    return [
        min(max(map(cell_len, column)), _LEAST_FOR_A_TASK)
        if column[0] == "Task"
        else min(max(each, 1), _LONGEST_WHOLE_WORD)
        for each, column in zip(longest, columns, strict=True)
    ]


def _fitted(columns: _Columns, width: int | None) -> list[int]:
    """The column widths that fit in `width`. The widest columns are narrowed first."""
    widths = [max(1, *map(cell_len, column)) for column in columns]
    if width is None:
        return widths
    widths, least = [min(each, width) for each in widths], _word_widths(columns)
    while _total(widths) > width:
        shrinkable = (index for index, size in enumerate(widths) if size > least[index])
        widths[max(shrinkable, key=widths.__getitem__)] -= 1
    return widths


def _wrapped(cell: str, width: int) -> list[str]:
    if cell_len(cell) <= width:
        return [cell]
    by_words = textwrap.wrap(cell, width, break_on_hyphens=False)
    return [piece for line in by_words for piece in chop_cells(line, width)]
