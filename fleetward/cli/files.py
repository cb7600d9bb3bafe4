"""The commands that take files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Commands, Json, Paths
from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.text import counted

if TYPE_CHECKING:
    from fleetward.importer import Importer


@contextmanager
def _importer() -> "Iterator[DaemonClient | Importer]":
    home = Home.locate()
    if client := DaemonClient.find(home):
        yield client
        return
    from fleetward.importer import Importer
    from fleetward_store.database import Database
    from fleetward_store.writer import Writer

    home.create()
    with Database(home.database) as database:
        yield Importer(Writer(database))


def import_(paths: Paths) -> None:
    """Load past runs into the store. They never lead to an action."""
    from fleetward_collector.history import find_files, in_chunks, read_documents

    files, problems = find_files(paths), list[str]()
    documents = (document for file in files for document in read_documents(file, problems))
    records, new, instances = 0, 0, set()
    with _importer() as importer:
        for chunk in in_chunks(documents):
            result = importer.import_documents([document.content for document in chunk])
            records, new = records + result["records"], new + result["new"]
            instances.update(result["instances"])
            problems += [f"{chunk[position].place}: {why}" for position, why in result["problems"]]
    print(
        f"Read {counted(records, 'record')} of {counted(len(instances), 'instance')} "
        f"from {counted(len(files), 'file')}; {new:,} new."
    )
    output.fail_on(problems)


def screen(
    file: Annotated[Path, typer.Argument(help="Saved from `tmux capture-pane -p -e`.")],
    command: Annotated[str, typer.Option(help="The pane's pane_current_command.")],
    title: Annotated[str, typer.Option(help="The pane's title.")] = "",
    cursor: Annotated[str | None, typer.Option(metavar="X,Y", help="Counted from 0.")] = None,
    as_json: Json = False,
) -> None:
    """Show how a saved screen is read."""
    from fleetward_collector.terminal.capture import Capture
    from fleetward_collector.terminal.screen import read_saved_screen
    from fleetward_core.files import read_text

    place = re.fullmatch(r"\s*(\d{1,6})\s*,\s*(\d{1,6})\s*", cursor or "")
    if cursor and not place:
        raise FleetwardError(f"--cursor takes X,Y, such as 2,37, not {cursor!r}")
    capture = Capture(read_text(file), title, (int(place[1]), int(place[2])) if place else None)
    reading = read_saved_screen(capture, command)
    keys = ("agent", "activity", "safe_to_type", "safe_to_interrupt")
    facts = {key: getattr(reading, key) for key in keys}
    if as_json:
        output.print_json(facts)
    else:
        output.print_table([{key: str(value).lower() for key, value in facts.items()}])


COMMANDS: Commands = {"import": import_, "screen": screen}
