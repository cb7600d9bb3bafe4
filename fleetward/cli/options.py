"""Options that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Settings to use instead of the home folder's fleetward.toml."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
TmuxSocket = Annotated[
    Path | None, typer.Option(metavar="PATH", help="A tmux server other than the default one.")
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
