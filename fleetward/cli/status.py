"""The `status` command, which shows the fleet once, continuously or in one line."""

import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, Json, Project
from fleetward.store_access import open_queries
from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting import cells, pauses
from fleetward_core.formatting.phrases import next_commands, subject_of
from fleetward_core.formatting.state_symbols import STATE_MARKS
from fleetward_core.home import Home
from fleetward_core.text import counted, duration, inert
from fleetward_core.views import fetch, parse

if TYPE_CHECKING:  # the functions import it when they run, to keep `--help` quick
    from fleetward_core.views.status import FleetStatus, InstanceStatus

NEEDS_YOU, NOT_WATCHING = 3, 4  # exit statuses

_NOT_RUNNING = "the daemon is not running; start `fleetward up`"
_WATCH_EVERY_S = 2
_TIMEOUT_S = 5
_STORE_TIMEOUT_S = 10
_NEEDS_SHOWN = 5
_SPARE_COLUMNS = (
    "Tokens out",
    "Tokens in",
    "Per hour",
    "Context",
    "Busy",
    "Score",
    "Failed",
    "Calls",
    "Activity",
    "Waits for",
    "Branch",
    "Task",
)
_TASK_WIDTH = 60


def status(
    everything: Annotated[
        bool, typer.Option("--all", help="Add those that are finished, imported or long gone.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep it up to date.")] = False,
    line: Annotated[bool, typer.Option("--line", help="One line, for a status bar.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 3 if you are needed, 4 if nothing watches.")
    ] = False,
    project: Project = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Show how each instance is doing."""
    if watch and (line or as_json or check or everything or project):
        raise FleetwardError("--watch goes with no other flag")
    if line and (as_json or everything or project):
        raise FleetwardError("--line goes with no flag but --check")
    if watch:
        _watch()
    if line:
        fleet = _fetch_fleet()
        print(_line(fleet))
    else:
        try:
            fleet = _print_once(everything, project, as_json, config, check)
        except FleetwardError as error:
            if not check:
                raise
            output.warn(str(error))
            fleet = None
    if check and (fleet is None or _is_failing(fleet)):
        raise typer.Exit(NOT_WATCHING)
    if check and fleet and fleet.needs_you:
        raise typer.Exit(NEEDS_YOU)


def _print_once(
    everything: bool, project: str | None, as_json: bool, config: Path | None, check: bool
) -> "FleetStatus | None":
    from fleetward_core.views.status import FleetStatus, InstanceStatus

    if client := DaemonClient.find(Home.locate()):
        problems = client.within(_TIMEOUT_S).about()["problems"]
        try:
            fleet = fetch(client.within(_STORE_TIMEOUT_S) if check else client, FleetStatus)
            rows = (
                parse(list[InstanceStatus], client.status(everything, project))
                if everything or project
                else fleet.instances
            )
        except FleetwardError:
            for problem in problems:  # they probably explain the failure
                output.warn(problem)
            raise
    else:
        with open_queries(config) as queries:
            fleet, rows = None, parse(list[InstanceStatus], queries.status(everything, project))
    if as_json:
        output.print_json([asdict(row) for row in rows])
    else:
        hint = "" if everything else " --all adds finished and imported ones."
        shown = _table_of(rows)
        output.print_table(shown, f"No instances.{hint}", _SPARE_COLUMNS)
    for alert in _alerts(fleet) if fleet else [_NOT_RUNNING]:
        output.warn(alert)
    return fleet


def _table_of(rows: "Sequence[InstanceStatus]") -> list[cells.Cells]:
    now = datetime.now(UTC)

    def time_in_state(row: "InstanceStatus") -> str:
        if row.state_since is None:
            return "-"
        return duration(max((now - datetime.fromisoformat(row.state_since)).total_seconds(), 0))

    return [
        {"Instance": row.instance, "State": row.state, "For": time_in_state(row)}
        | cells.of_status(row)
        | {"Branch": row.branch or "-", "Task": _shortened(row.task or "-")}
        for row in rows
    ]


def _shortened(task: str) -> str:
    line = " ".join(task.split())
    return line if len(line) <= _TASK_WIDTH else f"{line[: _TASK_WIDTH - 1]}…"


def _fetch_fleet() -> "FleetStatus | None":
    """Asks only the daemon. Opening the store on every poll could block `up` or `import`."""
    from fleetward_core.views.status import FleetStatus

    client = DaemonClient.find(Home.locate())
    try:
        return fetch(replace(client, timeout_s=_TIMEOUT_S), FleetStatus) if client else None
    except FleetwardError:
        return None


def _is_failing(fleet: "FleetStatus") -> bool:
    return bool(fleet.problems or fleet.stale_s)


def _alerts(fleet: "FleetStatus") -> list[str]:
    needs = fleet.needs_you
    return [
        *(
            f"#{row.id} {subject_of(row)} needs you ({row.kind}): {row.evidence}; "
            + next_commands(row)
            for row in needs[:_NEEDS_SHOWN]
        ),
        *["more need you; see `fleetward report`"] * (len(needs) > _NEEDS_SHOWN),
        *fleet.problems,
        *fleet.warnings,
        *(f"acting is {pauses.describe_pause(name)}" for name in fleet.paused),
    ]


def _line(fleet: "FleetStatus | None") -> str:
    """The one-line summary. It holds no agent's text, which tmux would expand as formats."""
    if fleet is None:
        return "fleetward: not watching"
    states, needs = [row.state for row in fleet.instances], len(fleet.needs_you)
    tally = [f"{mark} {states.count(s)} {s}" for s, mark in STATE_MARKS.items() if s in states]
    parts = [
        *["fleetward is FAILING"] * _is_failing(fleet),
        *[f"{needs} NEED{'S' * (needs == 1)} YOU"] * bool(needs),
        *["paused"] * pauses.is_fleet_paused(fleet.paused),
        *(tally or [counted(0, "instance")]),
    ]
    return "  ".join(parts)


def _watch() -> None:
    """Redraws the fleet until Ctrl-C, and carries on when the daemon restarts."""
    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    def frame() -> Group:
        fleet = _fetch_fleet()
        title = Text(f"{time.strftime('%H:%M:%S')}  {_line(fleet)}", "bold")
        if fleet is None:
            return Group(title, Text("The daemon is not running, or does not answer."))
        rows = sorted(fleet.instances, key=lambda row: list(STATE_MARKS).index(row.state))
        alerts = [Text(inert(alert), "yellow") for alert in _alerts(fleet)]
        shown = _table_of(rows[: live.console.height])
        table = output.table_lines(shown, _SPARE_COLUMNS) if shown else ()
        return Group(title, *alerts, Text(), *map(Text.from_ansi, table))

    if not sys.stdout.isatty():
        raise FleetwardError("--watch needs a terminal; in a script, repeat `status --json`")
    with Live(screen=True, auto_refresh=False) as live:
        while True:
            live.update(frame(), refresh=True)
            time.sleep(_WATCH_EVERY_S)


COMMANDS: Commands = {"status": status}
