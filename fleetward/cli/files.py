"""The `import`, `screen` and `hook` commands, which read files or standard input."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, Json, Paths
from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.text import counted

if TYPE_CHECKING:
    from fleetward.api.importer import Importer
    from fleetward_core.records import Batch


@contextmanager
def _importer(config: Path | None) -> "Iterator[DaemonClient | Importer]":
    home = Home.locate()
    if client := DaemonClient.find(home):
        yield client
        return
    from fleetward.api.importer import Importer
    from fleetward.config import load_settings
    from fleetward_store.database import Database
    from fleetward_store.journal import Journal
    from fleetward_store.writer import Writer

    settings = load_settings(home, config)
    home.create()
    with Database(home.database) as database:
        yield Importer(Writer(database, settings.store), Journal(database, settings.store).add_past)


def import_(
    paths: Paths,
    detect: Annotated[bool, typer.Option("--detect", help="Also store their incidents.")] = False,
    config: Config = None,
) -> None:
    """Load past runs into the store. They never lead to an action."""
    from fleetward.api.importer import import_into
    from fleetward.integrations import LOG_FORMATS
    from fleetward_collector.importing.files import find_files, read_batches

    files, problems = find_files(paths), list[str]()
    records, instances, read = 0, set[str](), set[Path]()

    def batches() -> "Iterator[Batch]":
        nonlocal records
        for file, batch in _with_progress(read_batches(paths, problems, LOG_FORMATS), files):
            records += len(batch.records)
            instances.update(event.instance for event in batch.events)
            read.add(file)
            yield batch

    with _importer(config) as importer:
        new = import_into(importer, batches())
    print(
        f"Read {counted(records, 'record')} of {counted(len(instances), 'instance')} "
        f"from {counted(len(read), 'file')}; {new:,} new."
    )
    if detect:
        from fleetward.cli.offline import load_offline_inputs, warn_of_plugins
        from fleetward_models.replay.incidents import abandon_open_incidents, replay

        study = load_offline_inputs(paths, config)
        incidents = abandon_open_incidents(replay(study.history, study.settings, study.model))
        warn_of_plugins()
        with _importer(config) as importer:
            print(
                f"Found {counted(len(incidents), 'incident')}; {importer.add_past(incidents)} new."
            )
    output.fail_on(problems)


def _with_progress(
    batches: "Iterator[tuple[Path, Batch]]", files: list[Path]
) -> "Iterator[tuple[Path, Batch]]":
    from rich.console import Console
    from rich.progress import Progress

    positions = {file: position for position, file in enumerate(files)}
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Importing", total=len(files))
        for file, batch in batches:
            progress.update(bar, completed=positions.get(file, 0))
            yield file, batch


def hook(
    pane_only: Annotated[
        bool, typer.Option("--pane-only", help="Ignore it unless its agent is in a watched pane.")
    ] = False,
) -> None:
    """Take a hook's payload from Claude Code, Codex or Gemini CLI on standard input."""
    from fleetward.hook import main

    main(pane_only)


def screen(
    file: Annotated[Path, typer.Argument(help="Saved from `tmux capture-pane -p -e`.")],
    command: Annotated[str, typer.Option(help="The pane's pane_current_command.")],
    title: Annotated[str, typer.Option(help="The pane's title.")] = "",
    cursor: Annotated[str | None, typer.Option(metavar="X,Y", help="Counted from 0.")] = None,
    as_json: Json = False,
) -> None:
    """Show how a saved screen is read."""
    from fleetward_collector.clients import profiles
    from fleetward_core.files import read_text
    from fleetward_terminal.capture import Capture
    from fleetward_terminal.screen import read_saved_screen

    place = re.fullmatch(r"\s*(\d{1,6})\s*,\s*(\d{1,6})\s*", cursor or "")
    if cursor and not place:
        raise FleetwardError(f"--cursor takes X,Y, such as 2,37, not {cursor!r}")
    capture = Capture(read_text(file), title, (int(place[1]), int(place[2])) if place else None)
    reading = read_saved_screen(capture, command, profiles())
    keys = ("agent", "activity", "safe_to_type", "safe_to_interrupt")
    facts = {key: getattr(reading, key) for key in keys}
    if as_json:
        output.print_json(facts)
    else:
        output.print_table([{key: str(value).lower() for key, value in facts.items()}])


COMMANDS: Commands = {"import": import_, "screen": screen, "hook": hook}
