"""The commands that give programs in other languages what the SDK gives to Python."""

from typing import Annotated

import typer

from fleetward.cli.options import Commands
from fleetward.sdk.identity import instance_token


def token(
    instance: Annotated[str, typer.Argument(help="Its name; it need not exist yet.")],
) -> None:
    """Print the token with which a worker can speak for one instance, and for no other."""
    print(instance_token(instance))


COMMANDS: Commands = {"token": token}
