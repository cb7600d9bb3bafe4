"""The `doctor` command, which runs the checks in `cli/checks` and prints their results."""

from dataclasses import asdict
from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, Json
from fleetward_core.text import inert


def doctor(
    notify: Annotated[bool, typer.Option("--notify", help="Send a test to each channel.")] = False,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Check the set-up, and say how to mend what is missing."""
    from fleetward.cli.checks import PROBLEM, run_checks

    results = list(run_checks(config, notify))
    if as_json:
        output.print_json([asdict(result) for result in results])
    else:
        for result in results:
            level = result.level.upper() if result.level == PROBLEM else result.level
            print(f"{level:<8}{inert(result.finding)}")
            for line in (result.remedy or "").splitlines():
                print(f"{'':<8}  {inert(line)}")
    raise typer.Exit(int(any(result.level == PROBLEM for result in results)))


COMMANDS: Commands = {"doctor": doctor}
