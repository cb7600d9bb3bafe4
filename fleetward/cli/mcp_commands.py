"""`fleetward mcp`, which serves tools to agents, and `worklog`, which shows what they reported."""

import json
from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, Json
from fleetward.store_access import open_queries
from fleetward_core.client import DaemonClient
from fleetward_core.formatting import cells
from fleetward_core.views import parse


def mcp(
    supervisor: Annotated[
        bool, typer.Option("--supervisor", help="Add the tools that see and steer the fleet.")
    ] = False,
    instance: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Whom it reports for. [default: the agent that starts it]"
        ),
    ] = None,
) -> None:
    """Serve tools to an agent, by MCP over standard input and output."""
    from fleetward.mcp.caller import Caller
    from fleetward.mcp.server import build_server

    build_server(Caller(instance), supervisor).run()


def worklog(
    instance: Annotated[str, typer.Argument(show_default=False)],
    limit: Annotated[int, typer.Option(min=1, max=2**31, help="The most entries to show.")] = 200,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Show the statuses, checkpoints, waits and messages that an instance has reported."""
    with open_queries(config) as queries:
        if isinstance(queries, DaemonClient):
            asked = json.dumps({"instance": instance, "limit": limit}).encode()
            rows = json.loads(queries.request("POST", "work-log", asked))
        else:
            from fleetward_store.work_logs import checked_work_log

            rows = checked_work_log(queries.database, instance, limit)
    if as_json:
        output.print_json(rows)
    else:
        from fleetward_core.views.instance import WorkLogEntry

        entries = parse(list[WorkLogEntry], rows)
        output.print_table([cells.of_work(entry) for entry in entries], "It has reported nothing.")


COMMANDS: Commands = {"mcp": mcp, "worklog": worklog}
