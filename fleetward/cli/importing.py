"""The `import` command, which loads past runs and says what went wrong in them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Config
from fleetward.store_access import read_view
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.text import counted

if TYPE_CHECKING:
    from rich.progress import Progress

    from fleetward.importing.pipeline import ImportResult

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
    from fleetward.integrations import LOG_FORMATS
    from fleetward_collector.importing.files import problems_of

    is_bare, paths = not paths, paths or _find_history()
    result = _load(paths, config, detect or is_bare)
    problems = problems_of(paths, result.outcomes, LOG_FORMATS, skips_unknown=is_bare)
    if is_bare:  # a client's folder is not the user's input, and may be written to at this moment
        for problem in problems[:_WARNINGS_SHOWN]:
            output.warn(problem)
        if problems:
            output.warn(f"{counted(len(problems), 'problem')} in these files; the rest was read")
    if detect or is_bare:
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


def _load(paths: list[Path], config: Path | None, detect: bool) -> "ImportResult":
    from fleetward.cli.offline import warn_of_plugins
    from fleetward.config import load_settings
    from fleetward.importing.pipeline import Import
    from fleetward_models.forests.registry import ActiveModel, ModelRegistry

    home = Home.locate()
    model = ActiveModel(ModelRegistry.of(home))() if detect else None
    with _progress() as progress:
        bar = progress.add_task("Importing", total=1)
        result = Import(load_settings(home, config), config, model).run(
            paths, lambda share: progress.update(bar, completed=share)
        )
    if result.unchanged:
        print(f"Skipped {counted(result.unchanged, 'unchanged conversation')} imported before.")
    print(
        f"Read {counted(result.records, 'record')} of {counted(len(result.instances), 'instance')} "
        f"from {counted(result.files, 'file')}; {result.new_records:,} new."
    )
    if detect:
        warn_of_plugins()
        print(
            f"Found {counted(result.incidents, 'incident')}; {result.new_incidents:,} new.",
            flush=True,
        )
    else:
        print("They were not checked for incidents. To do that, import them with --detect.")
    return result


def _progress() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)
