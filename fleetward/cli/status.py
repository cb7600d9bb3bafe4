"""The command that shows the fleet: once, all the time, or in one line."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, Json
from fleetward.cli.read import open_reports
from fleetward_core.client import DaemonClient, Row
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting import cells, pauses
from fleetward_core.formatting.state_symbols import STATE_MARKS
from fleetward_core.formatting.stories import way_out
from fleetward_core.home import Home
from fleetward_core.text import counted, inert

NEEDS_YOU, NOT_WATCHING = 3, 4  # exit statuses

_NOT_RUNNING = "the daemon is not running; start `fleetward up`"
_WATCH_EVERY_S = 2
_PATIENCE_S = 5
_STORE_PATIENCE_S = 10
_NEEDS_SHOWN = 5
_SPARE_COLUMNS = ("Tokens out", "Tokens in", "Busy", "Score", "Failed", "Calls", "Activity")


def status(
    everything: Annotated[
        bool, typer.Option("--all", help="Add those that are finished, imported or long gone.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep it up to date.")] = False,
    line: Annotated[bool, typer.Option("--line", help="One line, for a status bar.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 3 if you are needed, 4 if nothing watches.")
    ] = False,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Show how each instance is doing."""
    if watch and (line or as_json or check or everything):
        raise FleetwardError("--watch goes with no other flag")
    if line and (as_json or everything):
        raise FleetwardError("--line goes with no flag but --check")
    if watch:
        _watch()
    if line:
        headline = _headline()
        print(_line(headline))
    else:
        try:
            headline = _print_once(everything, as_json, config, check)
        except FleetwardError as error:
            if not check:
                raise
            output.warn(str(error))
            headline = None
    if check and (headline is None or _is_failing(headline)):
        raise typer.Exit(NOT_WATCHING)
    if check and headline and headline["needs_you"]:
        raise typer.Exit(NEEDS_YOU)


def _print_once(everything: bool, as_json: bool, config: Path | None, check: bool) -> Row | None:
    if client := DaemonClient.find(Home.locate()):
        problems = client.within(_PATIENCE_S).about()["problems"]
        try:
            headline = (client.within(_STORE_PATIENCE_S) if check else client).view("headline")
            rows = client.status(everything) if everything else headline["instances"]
        except FleetwardError:
            for problem in problems:  # they are likely to say why
                output.warn(problem)
            raise
    else:
        with open_reports(config) as queries:
            headline, rows = None, queries.status(everything)
    if as_json:
        output.print_json(rows)
    else:
        hint = "" if everything else " --all adds finished and imported ones."
        shown = [cells.of_status(row) for row in rows]
        output.print_table(shown, f"No instances.{hint}", _SPARE_COLUMNS)
    for worry in _worries(headline) if headline else [_NOT_RUNNING]:
        output.warn(worry)
    return headline


def _headline() -> Row | None:
    """It never opens the store, so that asking often cannot be in the way of `up` or `import`."""
    client = DaemonClient.find(Home.locate())
    try:
        return replace(client, timeout_s=_PATIENCE_S).view("headline") if client else None
    except FleetwardError:
        return None


def _is_failing(headline: Row) -> bool:
    return bool(headline["problems"] or headline["stale_s"])


def _worries(headline: Row) -> list[str]:
    needs = headline["needs_you"]
    return [
        *(
            f"#{row['id']} {row['instance']} needs you ({row['kind']}): {row['evidence']}; "
            + way_out(row)
            for row in needs[:_NEEDS_SHOWN]
        ),
        *["more need you; see `fleetward report`"] * (len(needs) > _NEEDS_SHOWN),
        *headline["problems"],
        *headline["warnings"],
        *(f"acting is {pauses.in_words(name)}" for name in headline["paused"]),
    ]


def _line(headline: Row | None) -> str:
    """It holds no agent's text, which tmux would read as its own formats."""
    if headline is None:
        return "fleetward: not watching"
    states, needs = [row["state"] for row in headline["instances"]], len(headline["needs_you"])
    tally = [f"{mark} {states.count(s)} {s}" for s, mark in STATE_MARKS.items() if s in states]
    parts = [
        *["fleetward is FAILING"] * _is_failing(headline),
        *[f"{needs} NEED{'S' * (needs == 1)} YOU"] * bool(needs),
        *["paused"] * pauses.holds_all(headline["paused"]),
        *(tally or [counted(0, "instance")]),
    ]
    return "  ".join(parts)


def _watch() -> None:
    """Until Ctrl-C. It outlasts a restart of the daemon."""
    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    def frame() -> Group:
        headline = _headline()
        title = Text(f"{time.strftime('%H:%M:%S')}  {_line(headline)}", "bold")
        if headline is None:
            return Group(title, Text("The daemon is not running, or does not answer."))
        rows = sorted(headline["instances"], key=lambda row: list(STATE_MARKS).index(row["state"]))
        worries = [Text(inert(worry), "yellow") for worry in _worries(headline)]
        shown = [cells.of_status(row) for row in rows[: live.console.height]]
        table = output.table_lines(shown, _SPARE_COLUMNS) if shown else ()
        return Group(title, *worries, Text(), *map(Text.from_ansi, table))

    if not sys.stdout.isatty():
        raise FleetwardError("--watch needs a terminal; in a script, repeat `status --json`")
    with Live(screen=True, auto_refresh=False) as live:
        while True:
            live.update(frame(), refresh=True)
            time.sleep(_WATCH_EVERY_S)


COMMANDS: Commands = {"status": status}
