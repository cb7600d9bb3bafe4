"""The `screen` and `hook` commands, which read a file or standard input."""

import re
from pathlib import Path
from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.importing import import_
from fleetward.cli.options import Commands, Json
from fleetward_core.errors import FleetwardError


def hook(
    pane_only: Annotated[
        bool, typer.Option("--pane-only", help="Ignore it unless its agent is in a watched pane.")
    ] = False,
) -> None:
    """Take a hook's payload from Claude Code, Codex or Gemini CLI on standard input."""
    from fleetward.hook import main

    main(pane_only)


def screen(
    file: Annotated[Path, typer.Argument(help="Saved from `tmux capture-pane -p -e`.")],
    command: Annotated[str, typer.Option(help="The pane's pane_current_command.")],
    title: Annotated[str, typer.Option(help="The pane's title.")] = "",
    cursor: Annotated[str | None, typer.Option(metavar="X,Y", help="Counted from 0.")] = None,
    as_json: Json = False,
) -> None:
    """Show how a saved screen is read."""
    from fleetward_collector.clients import profiles
    from fleetward_core.files import read_text
    from fleetward_terminal.capture import Capture
    from fleetward_terminal.screen import read_saved_screen

    place = re.fullmatch(r"\s*(\d{1,6})\s*,\s*(\d{1,6})\s*", cursor or "")
    if cursor and not place:
        raise FleetwardError(f"--cursor takes X,Y, such as 2,37, not {cursor!r}")
    capture = Capture(read_text(file), title, (int(place[1]), int(place[2])) if place else None)
    reading = read_saved_screen(capture, command, profiles())
    keys = ("agent", "activity", "safe_to_type", "safe_to_interrupt")
    facts = {key: getattr(reading, key) for key in keys}
    if as_json:
        output.print_json(facts)
    else:
        output.print_table([{key: str(value).lower() for key, value in facts.items()}])


COMMANDS: Commands = {"import": import_, "screen": screen, "hook": hook}
