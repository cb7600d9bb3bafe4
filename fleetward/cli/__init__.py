"""The `fleetward` command line: builds the Typer app from each module's `COMMANDS`.

Commands import heavy libraries inside their functions, so that `--help` is quick.
"""

from typing import Annotated

import typer

from fleetward.cli import (
    agents,
    attach,
    config,
    control,
    data,
    doctor,
    explain,
    files,
    mcp_commands,
    models,
    offline,
    operator,
    queries,
    report,
    sdk,
    serve,
    stages,
    status,
)
from fleetward.cli.help_groups import GroupedByJob
from fleetward.cli.hooks import hooks
from fleetward.cli.hosts import hosts
from fleetward.cli.options import Config
from fleetward.cli.service import service
from fleetward.cli.tasks import tasks
from fleetward_core.version import __version__

app = typer.Typer(
    cls=GroupedByJob,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS = {
    name: command
    for module in (
        serve,
        agents,
        attach,
        status,
        report,
        queries,
        explain,
        stages,
        mcp_commands,
        operator,
        control,
        files,
        data,
        offline,
        models,
        sdk,
        config,
        doctor,
    )
    for name, command in module.COMMANDS.items()
}
for name, command in _COMMANDS.items():
    # On `run` and `exec`, options after the agent's program go to the agent, with or without `--`.
    app.command(name, context_settings={"allow_interspersed_args": name not in ("run", "exec")})(
        command
    )
app.add_typer(models.models, name="models")
app.add_typer(service, name="service")
app.add_typer(hooks, name="hooks")
app.add_typer(hosts, name="hosts")
app.add_typer(tasks, name="tasks")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fleetward {__version__}")
        raise typer.Exit


@app.callback()
def fleetward(
    context: typer.Context,
    config: Config = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Watch a fleet of AI agents, catch the stuck ones and get them working again."""
    if config:
        context.default_map = {name: {"config": config} for name in _COMMANDS}
        context.default_map["tasks"] = {name: {"config": config} for name in ("check", "fix")}
        context.default_map["service"] = {"install": {"config": config}}
