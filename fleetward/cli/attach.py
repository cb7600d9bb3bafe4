"""The `attach` command, which opens an instance's tmux pane."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetward.cli.options import Commands, Config, TmuxSocket, instance_names
from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home


def attach(
    instance: Annotated[
        str, typer.Argument(help="As `status` shows it.", autocompletion=instance_names)
    ],
    tmux_socket: TmuxSocket = None,
    config: Config = None,
) -> None:
    """Go to an instance's tmux pane."""
    from fleetward.config import load_settings
    from fleetward.integrations import FOREIGN_SESSIONS
    from fleetward_terminal import tmux

    if not tmux.is_installed():
        raise FleetwardError("`attach` needs tmux, which is not installed")
    home = Home.locate()
    daemon, client, pane = home.daemon(), DaemonClient.find(home), None
    if client and daemon and daemon.tmux_socket and not tmux_socket:
        # A window may have been renamed since the instance was named after it.
        shown = client.view("screen", subject=instance)
        socket, pane = Path(shown.get("tmux_socket") or daemon.tmux_socket), shown["pane"]
    else:
        socket = tmux.chosen_socket(load_settings(home, config, tmux_socket=tmux_socket))
    server = tmux.Tmux(socket, foreign_sessions=FOREIGN_SESSIONS)
    pane = pane or next((p.id for p in server.panes() if instance in (p.instance, p.place)), None)
    if pane is None:
        raise FleetwardError(f"no pane on this host holds {instance!r}; see `fleetward status`")
    if "TMUX" in os.environ and tmux.default_socket().resolve() == socket.resolve():
        server.run(["switch-client", "-t", pane])
        return
    if not sys.stdin.isatty():
        raise FleetwardError("`attach` needs a terminal")
    # tmux refuses to nest while this is set, though the server here is another one.
    os.environ.pop("TMUX", None)
    os.execvp("tmux", ["tmux", "-S", str(socket), "attach-session", "-t", pane])


COMMANDS: Commands = {"attach": attach}
