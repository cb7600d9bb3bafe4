"""What the daemon reads for itself, as opposed to what is sent to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from starlette.routing import Route

from fleetward.api.routes.control import route
from fleetward.daemon.background import Repeater
from fleetward.integrations.madrox.wiring import open_madrox
from fleetward_collector.hooks import parse_hook
from fleetward_collector.ingest import Ingest
from fleetward_collector.panes.exporter import PaneExporter
from fleetward_collector.panes.open_instances import OpenInstances
from fleetward_collector.panes.watcher import Watcher
from fleetward_collector.transcripts.finder import Finder
from fleetward_collector.transcripts.follower import Follower
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_supervisor.actuators.handlers import Taker
from fleetward_terminal.tmux import Tmux


@dataclass(frozen=True)
class Sources:
    tmux: Tmux | None
    watcher: Watcher | None
    chores: list[Repeater]
    api_routes: list[Route]
    takers: list[Taker]
    checks: Sequence[Callable[[], list[str]]] = ()

    def problems(self) -> list[str]:
        """One sentence for each thing that cannot be seen right now. It never blocks."""
        return [problem for check in self.checks for problem in check()]


def open_sources(
    ingest: Ingest,
    home: Home,
    settings: Settings,
    tmux_socket: Path | None,
    clock: Callable[[], float],
) -> Sources:
    tmux = watcher = None
    chores = []
    if tmux_socket:
        tmux = Tmux(tmux_socket)
        left_open = OpenInstances.of(home, str(tmux_socket))
        panes = watcher = Watcher(tmux, settings, PaneExporter(ingest, left_open), left_open)
        chores.append(Repeater("pane watcher", settings.pane_poll_s, lambda: panes.poll(clock())))
    finder = Finder(tmux) if settings.sources.transcripts else None
    follower = Follower(ingest, watcher.trackers if watcher else list, finder)
    chores.append(
        Repeater("transcript follower", settings.pane_poll_s, lambda: follower.poll(clock()))
    )
    hooks = route("POST", "/hook", lambda _, body: follower.take(parse_hook(body, clock())))
    madrox, takers, madrox_checks = open_madrox(ingest, home, settings, tmux, watcher, clock)
    checks = [*([watcher.problems] if watcher else []), follower.problems, *madrox_checks]
    return Sources(tmux, watcher, chores + madrox, [hooks], takers, checks)
