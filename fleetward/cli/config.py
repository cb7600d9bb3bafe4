"""`fleetward config`: prints the settings in effect, or a commented default file."""

from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, Json
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home


def config(
    default: Annotated[
        bool, typer.Option("--default", help="Print a commented file to start from.")
    ] = False,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Show the settings in effect, or a commented default."""
    from fleetward import config_text
    from fleetward.config import load_settings

    if default and as_json:
        raise FleetwardError("--default and --json contradict each other; give one")
    home = Home.locate()
    if default:
        print(config_text.commented_default(home))
    elif as_json:
        output.print_json(config_text.without_secrets(load_settings(home, config)))
    else:
        print(config_text.effective(load_settings(home, config), config or home.config))


COMMANDS: Commands = {"config": config}
