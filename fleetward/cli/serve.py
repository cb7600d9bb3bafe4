"""`fleetward up` and `fleetward dashboard`, which run until they are stopped, and `down`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetward.cli.options import Commands, Config, NoDashboard, TmuxSocket
from fleetward_core.errors import FleetwardError
from fleetward_core.vocabulary import Mode


def up(
    mode: Annotated[Mode | None, typer.Option(help="Whether to act. [default: approve]")] = None,
    host: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Take OTLP on this address too, with a token."),
    ] = None,
    port: Annotated[int | None, typer.Option(help="For OTLP/HTTP. [default: 4318]")] = None,
    grpc_port: Annotated[int | None, typer.Option(help="For OTLP/gRPC. [default: 4317]")] = None,
    dashboard_port: Annotated[int | None, typer.Option(help="[default: 8501]")] = None,
    no_dashboard: NoDashboard = False,
    tmux_socket: TmuxSocket = None,
    no_tmux: Annotated[bool, typer.Option("--no-tmux", help="Watch no panes.")] = False,
    project: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Watch this folder's tasks.md, and hand out its tasks."),
    ] = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Run in the background, until `down`.")
    ] = False,
    config: Config = None,
) -> None:
    """Collect, watch and act."""
    from fleetward.config import load_settings
    from fleetward.daemon.lifecycle import running
    from fleetward.daemon.logs import log_to_terminal
    from fleetward.daemon.signals import stop_request
    from fleetward_core.home import Home

    if no_tmux and tmux_socket:
        raise FleetwardError("--no-tmux and --tmux-socket contradict each other; give one")
    home = Home.locate()
    settings = load_settings(
        home,
        config,
        mode=mode,
        board__project=project,
        receive__host=host,
        port=port,
        grpc_port=grpc_port,
        dashboard_port=dashboard_port,
        dashboard=False if no_dashboard else None,
        tmux_socket=tmux_socket,
        tmux=False if no_tmux else True if tmux_socket else None,
    )
    if detach:
        from fleetward.daemon.detached import start_detached

        print(start_detached(home, [word for word in sys.argv[1:] if word != "--detach"]))
        return
    stopping = stop_request()
    say = log_to_terminal()
    with running(home, settings) as daemon:
        if not stopping.is_set():
            say(daemon.banner())
        stopping.wait()


def down() -> None:
    """Stop the daemon. The agents keep running."""
    from fleetward.daemon.detached import stop_daemon
    from fleetward_core.home import Home

    was_up = stop_daemon(Home.locate())
    print("fleetward is down. The agents run on, unwatched." if was_up else "fleetward was not up.")


def dashboard(
    port: Annotated[
        int,
        typer.Option(
            "--dashboard-port",
            "--port",
            min=0,
            max=65_535,
            help="[default: any free one]",
            show_default=False,
        ),
    ] = 0,
    config: Config = None,
) -> None:
    """Serve the dashboard alone, on stored history. It goes live while a daemon runs."""
    from fleetward.config import load_settings
    from fleetward.daemon.dashboard import Dashboard
    from fleetward.daemon.logs import log_to_terminal
    from fleetward.daemon.ports import listen
    from fleetward.daemon.signals import stop_request
    from fleetward_core.home import Home

    home = Home.locate()
    settings, listener = load_settings(home, config), listen(port, "--dashboard-port")
    stopping = stop_request()
    say = log_to_terminal()
    from fleetward.daemon.history_server import serve_history  # takes seconds to import

    with (
        listener,
        serve_history(home, settings) as history,
        Dashboard(home, listener, history, settings.dashboard_url) as served,
    ):
        if not stopping.is_set():
            say(f"The dashboard is at {served.url}\nIt watches no agent itself. Ctrl-C stops it.")
        stopping.wait()


COMMANDS: Commands = {"up": up, "down": down, "dashboard": dashboard}
