"""What the daemon reads for itself, as opposed to what is sent to it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from starlette.routing import Route

from fleetward.daemon.background import Repeater
from fleetward_collector.ingest import Ingest
from fleetward_collector.terminal.export import PaneExporter
from fleetward_collector.terminal.tmux import Tmux
from fleetward_collector.terminal.watcher import Watcher
from fleetward_core.home import Home
from fleetward_core.settings import Settings


@dataclass(frozen=True)
class Sources:
    tmux: Tmux | None
    watcher: Watcher | None
    chores: list[Repeater]
    api_routes: list[Route]


def open_sources(
    ingest: Ingest,
    home: Home,
    settings: Settings,
    tmux_socket: Path | None,
    clock: Callable[[], float],
) -> Sources:
    if tmux_socket is None:
        return Sources(None, None, [], [])
    tmux = Tmux(tmux_socket)
    watcher = Watcher(tmux, settings, PaneExporter(ingest))
    polling = Repeater("pane watcher", settings.pane_poll_s, lambda: watcher.poll(clock()))
    return Sources(tmux, watcher, [polling], [])
