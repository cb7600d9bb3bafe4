"""`fleetward hosts`: list, enrol and forget the child daemons that report to this one."""

import json
from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.control import running_daemon
from fleetward.cli.options import Json
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.text import local_time
from fleetward_core.tokens import host_token

hosts = typer.Typer(no_args_is_help=True, help="The daemons that report to this one.")

Name = Annotated[str, typer.Argument(help="The child's `hosts.name`.")]


@hosts.command("list")
def list_(as_json: Json = False) -> None:
    """Show each child, and when it was last heard."""
    rows = json.loads(running_daemon().request("GET", "hosts"))
    if as_json:
        output.print_json(rows)
        return
    cells = [
        {
            "Host": row["host"],
            "Heard": local_time(row["heard_at"]) + (" (silent)" if row["is_silent"] else ""),
            "Instances": str(row["instances"]),
            "Mode": row["mode"],
            "Paused": ", ".join(row["paused"]) or "-",
            "Version": row["version"],
        }
        for row in rows
    ]
    output.print_table(cells, "No host reports here.")


@hosts.command()
def token(name: Name) -> None:
    """Print the token with which a child reports under that name, and under no other."""
    from fleetward_core.settings.hosts import HOST_NAMES, is_host_name

    if not is_host_name(name):
        raise FleetwardError(f"a host's name is {HOST_NAMES}, not {name!r}")
    print(host_token(Home.locate().token(), name))


@hosts.command()
def forget(name: Name) -> None:
    """Stop expecting reports from a child that is gone for good. Its history stays."""
    running_daemon().request("POST", "hosts/forget", name.encode(errors="replace"))
    print(f"{name} is forgotten, until it reports again.")
