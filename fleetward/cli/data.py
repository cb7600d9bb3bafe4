"""The `export` command, which writes the store's tables as Parquet files."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, Json
from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.text import counted


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Made if it does not exist.")],
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Write every table, with what is archived, as Parquet."""
    rows = _export(Home.locate(), folder.absolute(), config)
    if as_json:
        output.print_json(rows)
    else:
        print(f"Wrote {counted(sum(rows.values()), 'row')} of {len(rows)} tables to {folder}.")


def _export(home: Home, folder: Path, config: Path | None) -> dict[str, int]:
    if client := DaemonClient.find(home):
        result = json.loads(client.request("POST", "export", os.fsencode(folder)))
        if "error" in result:
            raise FleetwardError(result["error"])
        return dict(result["rows"])
    from fleetward.config import load_settings
    from fleetward_store.database import Database
    from fleetward_store.export import export_store

    file = home.database if home.database.exists() else None
    with Database(file, read_only=True, s3=load_settings(home, config).store.s3) as database:
        return export_store(database, folder)


COMMANDS: Commands = {"export": export}
