"""Prints results as JSON or tables. Agents' text is never markup or a terminal escape."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence

from fleetward_core import text
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting import cells
from fleetward_core.views import parse

_PROBLEMS_SHOWN = 20


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def warn(problem: str) -> None:
    print(f"fleetward: {text.inert(problem)}", file=sys.stderr)


def print_incidents(rows: Sequence[Row], as_json: bool) -> None:
    from fleetward_core.views.status import IncidentRow  # not at the top, to keep `--help` quick

    if as_json:
        print_json(rows)
    else:
        shown = [cells.of_incident(row) for row in parse(list[IncidentRow], rows)]
        print_table(shown, "No incidents.")


def print_table(rows: Sequence[cells.Cells], if_empty: str = "", spare: Sequence[str] = ()) -> None:
    print("\n".join(table_lines(rows, spare)) if rows else if_empty)


def table_lines(rows: Sequence[cells.Cells], spare: Sequence[str]) -> Iterator[str]:
    from fleetward.cli.table import lines  # not at the top, to keep `--help` quick

    if not sys.stdout.isatty():  # in a pipe, a row stays on one line for grep
        return lines(rows, None, coloured=False)
    coloured = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return lines(rows, shutil.get_terminal_size().columns, coloured, spare)


def fail_on(problems: list[str]) -> None:
    """Prints the problems that were found in the input and, if there are any, fails."""
    for problem in problems[:_PROBLEMS_SHOWN]:
        warn(problem)
    if problems:
        raise FleetwardError(
            f"{text.counted(len(problems), 'problem')} in the input; the rest was read"
        )
