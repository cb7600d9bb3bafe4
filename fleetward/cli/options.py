"""Command-line options and arguments that several commands share."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home

Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Settings to use instead of the home folder's fleetward.toml."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Project = Annotated[str | None, typer.Option(metavar="NAME", help="Only the runs of this project.")]
TmuxSocket = Annotated[
    Path | None, typer.Option(metavar="PATH", help="A tmux server other than the default one.")
]


def _not_blank(command: str | None) -> str | None:
    if command is not None and not command.strip():
        raise typer.BadParameter("give a shell command, such as 'make test'")
    return command


Until = Annotated[
    str | None,
    typer.Option(
        metavar="COMMAND",
        callback=_not_blank,
        help="A shell command to run when a turn ends. While it fails, the agent is sent on.",
    ),
]
NoDashboard = Annotated[bool, typer.Option("--no-dashboard", help="Start no dashboard.")]
Paths = Annotated[
    list[Path],
    typer.Argument(metavar="PATH...", help="Files or folders of past runs.", show_default=False),
]

Commands = dict[str, Callable[..., None]]
IncidentId = Annotated[
    int, typer.Argument(metavar="ID", min=0, max=2**62, help="As `fleetward incidents` shows it.")
]


def instance_names(incomplete: str) -> list[str]:
    """Completes an instance's name. Names that a shell might expand are left out."""
    client = DaemonClient.find(Home.locate())
    try:
        rows = replace(client, timeout_s=2).status() if client else []
    except FleetwardError:
        return []
    names = (row["instance"] for row in rows)
    return [n for n in names if n.startswith(incomplete) and re.fullmatch(r"[\w.:/@%-]+", n)]
