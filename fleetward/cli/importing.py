"""The `import` command, which loads past runs and says what went wrong in them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Config
from fleetward.store_access import read_view
from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.text import counted

if TYPE_CHECKING:
    from rich.progress import Progress

    from fleetward.api.importer import Importer
    from fleetward_core.records import Batch
    from fleetward_core.settings import Settings
    from fleetward_models.replay.history import History

_WARNINGS_SHOWN = 5


def import_(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH...]",
            help="Files or folders of past runs. [default: every client's history, with --detect]",
            show_default=False,
        ),
    ] = None,
    detect: Annotated[
        bool, typer.Option("--detect", help="Also find their incidents, and rank their waste.")
    ] = False,
    config: Config = None,
) -> None:
    """Load past runs into the store. They never lead to an action."""
    from fleetward.config import load_settings

    is_bare, problems = not paths, list[str]()
    settings = load_settings(Home.locate(), config)
    history = _load(paths or _find_history(), settings, problems, detect or is_bare, is_bare)
    if history is None:
        print("They were not checked for incidents. To do that, import them with --detect.")
    else:
        _detect(history, settings)
    if is_bare:  # a client's folder is not the user's input, and may be written to at this moment
        for problem in problems[:_WARNINGS_SHOWN]:
            output.warn(problem)
        if problems:
            output.warn(f"{counted(len(problems), 'problem')} in these files; the rest was read")
    if history is not None:
        from fleetward.cli.report_text import print_waste
        from fleetward_core.views.costs import CostsView

        print_waste(read_view(CostsView, config))
    output.fail_on([] if is_bare else problems)


def _find_history() -> list[Path]:
    from fleetward_collector.importing import history
    from fleetward_core.formatting.costs import history_summary

    if not (found := history.history_on_disk()):
        folders = ", ".join(map(str, history.history_folders()))
        raise FleetwardError(f"no client has history in {folders}; name files or folders to import")
    print(f"Found {history_summary(found)}.", flush=True)
    return history.history_files()


def _load(
    paths: list[Path], settings: "Settings", problems: list[str], detect: bool, is_bare: bool
) -> "History | None":
    """Stores the files' records. With `detect`, also returns their events."""
    from fleetward.api.importer import import_into
    from fleetward.integrations import LOG_FORMATS
    from fleetward_collector.importing.files import find_files, read_batches

    positions = {file: position for position, file in enumerate(find_files(paths))}
    records, instances, read, builder = 0, set[str](), set[Path](), None
    if detect:
        from fleetward_models.replay.history import HistoryBuilder

        builder = HistoryBuilder()

    def batches(progress: "Progress") -> "Iterator[Batch]":
        nonlocal records
        bar = progress.add_task("Reading", total=len(positions))
        for file, batch in read_batches(paths, problems, LOG_FORMATS, skips_unknown=is_bare):
            progress.update(bar, completed=positions.get(file, 0))
            records += len(batch.records)
            instances.update(event.instance for event in batch.events)
            read.add(file)
            if builder:
                builder.add(file, batch)
            yield batch

    with _importer(settings) as importer, _progress() as progress:
        new = import_into(importer, batches(progress))
    print(
        f"Read {counted(records, 'record')} of {counted(len(instances), 'instance')} "
        f"from {counted(len(read), 'file')}; {new:,} new.",
        flush=True,
    )
    return builder.build() if builder else None


def _detect(history: "History", settings: "Settings") -> None:
    from fleetward.api.importer import import_states
    from fleetward.cli.offline import warn_of_plugins
    from fleetward_models.forests.registry import ActiveModel, ModelRegistry
    from fleetward_models.replay.states import replay_with_states

    with _progress() as progress:
        bar = progress.add_task("Detecting", total=None)
        model = ActiveModel(ModelRegistry.of(Home.locate()))()
        incidents, states = replay_with_states(
            history, settings, model, lambda share: progress.update(bar, total=1, completed=share)
        )
    warn_of_plugins()
    with _importer(settings) as importer:
        new = importer.add_past(incidents)
        import_states(importer, states)
    print(f"Found {counted(len(incidents), 'incident')}; {new:,} new.", flush=True)


@contextmanager
def _importer(settings: "Settings") -> "Iterator[DaemonClient | Importer]":
    home = Home.locate()
    if client := DaemonClient.find(home):
        yield client
        return
    from fleetward.api.importer import Importer
    from fleetward_store.database import Database
    from fleetward_store.journal import Journal
    from fleetward_store.writer import Writer

    home.create()
    with Database(home.database) as database:
        journal = Journal(database, settings.store)
        yield Importer(Writer(database, settings.store), journal.add_past, journal.add_past_states)


def _progress() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)
