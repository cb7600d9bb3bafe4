"""`fleetward events` and `fleetward token`: SDK features for programs in other languages."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from fleetward.cli.options import Commands
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.text import iso_time
from fleetward_sdk.identity import instance_token


def token(
    instance: Annotated[str, typer.Argument(help="Its name; it need not exist yet.")],
    pattern: Annotated[
        bool, typer.Option("--pattern", help="Read the name as a glob, such as 'worker-*'.")
    ] = False,
) -> None:
    """Print the token with which a worker can speak for one instance, and for no other."""
    print(instance_token(instance, pattern=pattern))


def events(
    types: Annotated[
        list[str] | None, typer.Option("--type", help="Only of this type; may be repeated.")
    ] = None,
    instance: Annotated[str | None, typer.Option(help="Only of this instance.")] = None,
    cursor: Annotated[str | None, typer.Option(help="Start after the event that had it.")] = None,
    follow: Annotated[
        bool,
        typer.Option(help="Wait for more. Without it, start at the first and end at the last."),
    ] = True,
    _json: Annotated[bool, typer.Option("--json", help="It prints JSON either way.")] = False,
) -> None:
    """Print what happens in the fleet, one JSON object a line."""
    from fleetward_core.stream import EVENT_TYPES
    from fleetward_sdk.connection import Connection
    from fleetward_sdk.subscriptions import subscribe

    if unknown := set(types or ()) - set(EVENT_TYPES):
        raise FleetwardError(f"{min(unknown)!r} is no type; they are {', '.join(EVENT_TYPES)}")
    Connection(Home.locate()).port()  # fail now, as a subscription would wait silently
    kinds = [EVENT_TYPES[name] for name in types or ()]
    stream = subscribe(*kinds, instance=instance, cursor=cursor, since=None if follow else 0)
    while event := stream.get(timeout_s=None if follow else 0):
        row = {"type": event.type, **asdict(event), "at": iso_time(event.at)}
        print(json.dumps(row), flush=True)


COMMANDS: Commands = {"events": events, "token": token}
