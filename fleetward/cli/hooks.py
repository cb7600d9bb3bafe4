"""`fleetward hooks`: add our hooks to the clients' own settings, or take them out."""

import difflib
import sys
from typing import Annotated

import typer

from fleetward.cli.output import warn
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.text import inert

hooks = typer.Typer(no_args_is_help=True, help="Our hooks in the clients' own settings.")

Clients = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[CLIENT]...", help="[default: each that has been used here]", show_default=False
    ),
]
Apply = Annotated[bool, typer.Option("--apply", help="Make the change without asking.")]


@hooks.command()
def install(clients: Clients = None, apply: Apply = False) -> None:
    """Show the change that lets agents be mended outside tmux, and offer to make it."""
    from fleetward_terminal.launch import lasting_hook_command

    _change(clients or [], lasting_hook_command(Home.locate()), apply)


@hooks.command()
def uninstall(clients: Clients = None, apply: Apply = False) -> None:
    """Show the change that takes our hooks out again, and offer to make it."""
    _change(clients or [], None, apply)


def _change(names: list[str], command: str | None, apply: bool) -> None:
    from fleetward.installing.hook_settings import planned
    from fleetward_collector.clients import CLIENTS

    known = {client.name: client.hook_settings for client in CLIENTS if client.hook_settings}
    if unknown := set(names) - known.keys():
        raise FleetwardError(f"{min(unknown)!r} takes no hooks of ours; {', '.join(known)} do")
    names = names or [name for name, each in known.items() if each.file().parent.is_dir()]
    if command and not names:
        raise FleetwardError(f"no client's settings were found; name one of {', '.join(known)}")
    changes, has_failed = {}, False
    for name in names:
        try:
            change = planned(known[name], command)
        except FleetwardError as error:  # one client's broken file must not stop the others
            warn(f"{error}; it is left as it is")
            has_failed = True
            continue
        if change.after != change.before:
            changes[name] = change
            _print_diff(str(change.file), change.before, change.after)
    if not changes:
        print("Nothing to change.")
    elif apply or (sys.stdin.isatty() and typer.confirm("Apply this?")):
        for name, change in changes.items():
            change.write()
            print(inert(f"Changed {change.file}. {known[name].then if command else ''}").strip())
    else:
        print("Nothing was changed. Add --apply to make this change.")
    if has_failed:
        raise typer.Exit(1)


def _print_diff(file: str, before: str, after: str) -> None:
    from fleetward_core.redaction import redacted

    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), file, file, lineterm="")
    for line in lines:  # a settings file often holds keys
        print(inert(redacted(line.expandtabs(4))))
