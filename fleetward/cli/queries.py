"""The `incidents`, `kpis` and `query` commands, which print what the store holds."""

from typing import Annotated

import typer

from fleetward import startup
from fleetward.cli import output
from fleetward.cli.options import Commands, Config, Json, Project
from fleetward.store_access import open_queries
from fleetward_core.formatting import cells
from fleetward_core.views import parse


def incidents(project: Project = None, as_json: Json = False, config: Config = None) -> None:
    """List the incidents, and what was done about each."""
    with open_queries(config) as queries:
        rows = queries.incidents(project=project)
    output.print_incidents(rows, as_json)


def kpis(project: Project = None, as_json: Json = False, config: Config = None) -> None:
    """Show MTTD, MTTR and the other KPIs against their targets."""
    from fleetward_core.views.kpis import Kpi

    with open_queries(config) as queries:
        rows = queries.kpis(project)
    if as_json:
        output.print_json(rows)
    else:
        output.print_table([cells.of_kpi(kpi) for kpi in parse(list[Kpi], rows)])


def query(
    sql: Annotated[str, typer.Argument(help="One SELECT statement.", show_default=False)],
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Run SQL on the store."""
    from fleetward.cli.arrow import plain_rows

    startup.allow_pandas()  # Arrow needs it for times with nanoseconds
    with open_queries(config) as queries:
        rows = plain_rows(queries.query(sql))
    if as_json:
        output.print_json(rows)
    else:
        shown = [{name: "NULL" if v is None else str(v) for name, v in row.items()} for row in rows]
        output.print_table(shown, "No rows.")


COMMANDS: Commands = {"incidents": incidents, "kpis": kpis, "query": query}
