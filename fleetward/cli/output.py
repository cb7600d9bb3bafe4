"""Prints results. Agents' text is shown as it is, and is never markup or a terminal escape."""

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fleetward_core import cells, marks, text
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError

if TYPE_CHECKING:
    from rich.table import Table

_PROBLEMS_SHOWN = 20
_COLOURS: dict[str, str] = {
    **dict.fromkeys(marks.AT_WORK, "green"),
    **dict.fromkeys(marks.HELD_UP, "yellow"),
    **dict.fromkeys(marks.FAILING, "bold red"),
}


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def warn(problem: str) -> None:
    print(f"fleetward: {text.inert(problem)}", file=sys.stderr)


def print_incidents(rows: Sequence[Row], as_json: bool) -> None:
    if as_json:
        print_json(rows)
    else:
        print_table([cells.of_incident(row) for row in rows], "No incidents.")


def print_table(rows: Sequence[dict[str, str]], if_empty: str = "") -> None:
    from rich.console import Console

    if rows:
        # In a pipe, a row stays on one line for grep.
        Console(width=None if sys.stdout.isatty() else 100_000).print(table(rows))
    else:
        print(if_empty)


def table(rows: Sequence[dict[str, str]]) -> "Table":
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold")
    for heading in rows[0] if rows else ():
        grid.add_column(Text(text.inert(heading)), overflow="fold")
    for row in rows:
        styles = {"State": _COLOURS.get(row.get("State", ""), "")}
        grid.add_row(*(Text(text.inert(cell), styles.get(key, "")) for key, cell in row.items()))
    return grid


def fail_on(problems: list[str]) -> None:
    for problem in problems[:_PROBLEMS_SHOWN]:
        warn(problem)
    if problems:
        raise FleetwardError(
            f"{text.counted(len(problems), 'problem')} in the input; the rest was read"
        )
