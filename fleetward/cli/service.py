"""`fleetward service`, which has the daemon started at login."""

import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Config
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.vocabulary import Mode

_TIMEOUT_S = 150

service = typer.Typer(
    help="Start the daemon at login, with systemd or launchd.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@service.command()
def install(
    mode: Annotated[
        Mode | None, typer.Option(help="Whether to act. [default: the setting]")
    ] = None,
    project: Annotated[Path | None, typer.Option(metavar="DIR", help="As for `up`.")] = None,
    no_start: Annotated[
        bool, typer.Option("--no-start", help="Write the file, and print how to start it.")
    ] = False,
    config: Config = None,
) -> None:
    """Write the service's file, with this shell's PATH and FLEETWARD variables, and start it."""
    from fleetward.config import load_settings
    from fleetward.daemon.service import service_for

    home = Home.locate()
    load_settings(home, config, board__project=project)  # a service would fail out of sight
    given = {
        "mode": mode,
        "project": project and project.resolve(),
        "config": config and config.resolve(),
    }
    wanted = service_for(home, [f"--{name}={value}" for name, value in given.items() if value])
    if not no_start:
        if wanted.file.exists():
            _failure_of(wanted.stop)  # it may not be running
        if home.daemon():
            raise FleetwardError("fleetward is up already; `fleetward down` stops it")
    home.create()
    wanted.file.parent.mkdir(parents=True, exist_ok=True)
    if wanted.file.exists() and wanted.file.read_bytes() != wanted.content:
        print(f"The earlier file is kept as {wanted.file.replace(f'{wanted.file}.bak')}.")
    wanted.file.touch(0o600)  # a variable may hold a secret
    wanted.file.write_bytes(wanted.content)
    print(f"Wrote {wanted.file}.")
    if no_start:
        print(f"To start it: {' && '.join(map(shlex.join, wanted.start))}")
        return
    for command in wanted.start:
        if failure := _failure_of(command):
            raise FleetwardError(f"{failure}; `fleetward up --detach` needs no service manager")
    print(f"It is starting, and will start at each login.\n{wanted.note}")


@service.command()
def uninstall() -> None:
    """Stop the service and remove its file. The store and the settings stay."""
    from fleetward.daemon.service import service_for

    installed = service_for(Home.locate())
    if not installed.file.exists():
        print(f"No service is installed: there is no {installed.file}.")
        return
    if failure := _failure_of(installed.stop):
        output.warn(f"{failure}; if the daemon is still up, `fleetward down` stops it")
    installed.file.unlink()
    print(f"Removed {installed.file}.")


def _failure_of(command: Sequence[str]) -> str | None:
    try:
        result = subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_S,
            check=False,
        )
    except FileNotFoundError:
        return f"there is no {command[0]} on PATH"
    except subprocess.TimeoutExpired:
        return f"`{shlex.join(command)}` did not end"
    cause = result.stderr.strip() or f"status {result.returncode}"
    return f"`{shlex.join(command)}` failed: {cause}" if result.returncode else None
