"""The `run`, `exec` and `demo` commands, which start agents."""

import os
import time
from pathlib import Path
from typing import Annotated

import typer

from fleetward.cli.options import Commands, Config, NoDashboard, TmuxSocket, Until
from fleetward_core.errors import FleetwardError
from fleetward_core.vocabulary import Mode


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", show_default=False)],
    name: Annotated[str | None, typer.Option(help="For the instance and its tmux session.")] = None,
    mode: Annotated[Mode | None, typer.Option(help="For this agent, over the fleet's.")] = None,
    tmux_socket: TmuxSocket = None,
    config: Config = None,
    until: Until = None,
) -> None:
    """Start an agent in tmux, with its telemetry on."""
    from fleetward.cli.output import warn
    from fleetward.config import load_settings
    from fleetward.integrations import FOREIGN_SESSIONS
    from fleetward_collector.clients import profiles
    from fleetward_core.home import Home
    from fleetward_supervisor.until.goals import Goal, save_goal
    from fleetward_terminal import tmux
    from fleetward_terminal.launch import launch

    if not tmux.is_installed():
        raise FleetwardError("`run` needs tmux, which is not installed")
    home = Home.locate()
    settings, daemon = load_settings(home, config, tmux_socket=tmux_socket), home.daemon()
    watched = Path(daemon.tmux_socket) if daemon and daemon.tmux_socket else None
    socket = watched if watched and not tmux_socket else tmux.chosen_socket(settings)
    server = tmux.Tmux(socket, foreign_sessions=FOREIGN_SESSIONS)
    port = daemon.port if daemon else settings.port
    name = launch(server, home, port, command, name, mode, profiles=profiles())
    save_goal(home, name, Goal(until, str(Path.cwd()), time.time()) if until else None)
    print(f"Started {name}. To see it: {server.attach_command(name)}")
    if daemon is None:
        warn("nothing watches it until you start `fleetward up`")
    elif server.socket != watched:
        warn("the daemon does not watch that tmux server, so it will see only telemetry")


def exec_(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", show_default=False)],
    name: Annotated[str | None, typer.Option(help="For notices and `[[instances]]`.")] = None,
    mode: Annotated[Mode | None, typer.Option(help="Whether to act. [default: auto]")] = None,
    until: Until = None,
    config: Config = None,
) -> None:
    """Supervise a headless agent in the foreground.

    It needs no tmux and no daemon. The exit status is the agent's, or 124 if it was given up on.
    """
    from fleetward.cli.output import warn
    from fleetward.config import load_settings
    from fleetward.daemon.runtime_tuning import load_tuned_libraries
    from fleetward_core.home import Home

    inherited = dict(os.environ)  # before our libraries add their own variables
    settings = load_settings(Home.locate(), config)
    load_tuned_libraries()
    from fleetward.headless.supervision import supervise

    raise typer.Exit(supervise(command, name, mode, until, settings, inherited, warn))


def demo(
    dashboard_port: Annotated[
        int, typer.Option(help="[default: any free one]", show_default=False)
    ] = 0,
    no_dashboard: NoDashboard = False,
    once: Annotated[bool, typer.Option("--once", help="Stop when the agents are mended.")] = False,
) -> None:
    """Watch simulated agents go wrong and get mended."""
    from fleetward.cli.output import table_lines
    from fleetward.demo.fleet import run_demo

    run_demo(None if no_dashboard else dashboard_port, once, lambda rows: table_lines(rows, ()))


COMMANDS: Commands = {"run": run, "exec": exec_, "demo": demo}
