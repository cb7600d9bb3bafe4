"""Prints results. Agents' text is shown as it is, and is never markup or a terminal escape."""

import json
import sys
from collections.abc import Sequence

from fleetward_core import cells, text
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError

_PROBLEMS_SHOWN = 20
_COLOURS = {
    **dict.fromkeys(("active", "healthy"), "green"),
    **dict.fromkeys(("blocked", "rate_limited", "degraded"), "yellow"),
    **dict.fromkeys(("stuck", "looping", "error_loop", "dead"), "bold red"),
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
    from rich.table import Table
    from rich.text import Text

    if not rows:
        print(if_empty)
        return
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold")
    for heading in rows[0]:
        table.add_column(Text(text.inert(heading)), overflow="fold")
    for row in rows:
        styles = {"State": _COLOURS.get(row.get("State", ""), "")}
        table.add_row(*(Text(text.inert(cell), styles.get(key, "")) for key, cell in row.items()))
    # In a pipe, a row stays on one line for grep.
    Console(width=None if sys.stdout.isatty() else 100_000).print(table)


def fail_on(problems: list[str]) -> None:
    for problem in problems[:_PROBLEMS_SHOWN]:
        warn(problem)
    if problems:
        raise FleetwardError(
            f"{text.counted(len(problems), 'problem')} in the input; the rest was read"
        )
