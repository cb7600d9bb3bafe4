"""`fleetward stages`: shows the health and history of supervised stages."""

from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Commands, Json
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting import cells
from fleetward_core.home import Home
from fleetward_core.views import parse


def stages(
    pipeline: Annotated[str | None, typer.Argument(help="Only this one.")] = None,
    history: Annotated[bool, typer.Option("--history", help="List every transition.")] = False,
    as_json: Json = False,
) -> None:
    """Show how the supervised stages of pipelines are doing."""
    from fleetward_core.views.stages import StageHealthRow, StageTransitionRow
    from fleetward_sdk.stages.rows import health_rows, transition_rows

    rows = (transition_rows if history else health_rows)(Home.locate(), pipeline)
    if pipeline is not None and not rows:
        raise FleetwardError(f"there is no pipeline {pipeline!r}; see `fleetward stages`")
    if as_json:
        output.print_json(rows)
    else:
        shown = [
            cells.of_transition(parse(StageTransitionRow, row))
            if history
            else cells.of_stage(parse(StageHealthRow, row))
            for row in rows
        ]
        output.print_table(shown, "No stage has run.")


COMMANDS: Commands = {"stages": stages}
