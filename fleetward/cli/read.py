"""The commands that read. They ask the daemon, and open the store only when none runs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, Json
from fleetward_core.client import DaemonClient
from fleetward_core.formatting import cells
from fleetward_core.home import Home

if TYPE_CHECKING:
    from fleetward.api.queries import Queries

_PATIENCE_S = 10


@contextmanager
def open_reports(config: Path | None) -> "Iterator[DaemonClient | Queries]":
    home = Home.locate()
    if client := DaemonClient.find(home):
        client.within(_PATIENCE_S).about()  # a query may take long, but a hung daemon never answers
        yield client
        return
    from fleetward.api.queries import Queries
    from fleetward.config import load_settings
    from fleetward_store.database import Database

    settings = load_settings(home, config)
    file = home.database if home.database.exists() else None
    with Database(file, read_only=True, s3=settings.store.s3) as database:
        yield Queries(database, settings, time.time)


def incidents(as_json: Json = False, config: Config = None) -> None:
    """List the incidents, and what was done about each."""
    with open_reports(config) as queries:
        rows = queries.incidents()
    output.print_incidents(rows, as_json)


def kpis(as_json: Json = False, config: Config = None) -> None:
    """Show MTTD, MTTR and the other KPIs against their targets."""
    with open_reports(config) as queries:
        rows = queries.kpis()
    if as_json:
        output.print_json(rows)
    else:
        output.print_table([cells.of_kpi(row) for row in rows])


def query(
    sql: Annotated[str, typer.Argument(help="One SELECT statement.", show_default=False)],
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Run SQL on the store."""
    from fleetward.cli.arrow import plain_rows

    with open_reports(config) as queries:
        rows = plain_rows(queries.query(sql))
    if as_json:
        output.print_json(rows)
    else:
        shown = [{name: "NULL" if v is None else str(v) for name, v in row.items()} for row in rows]
        output.print_table(shown, "No rows.")


COMMANDS: Commands = {"incidents": incidents, "kpis": kpis, "query": query}
