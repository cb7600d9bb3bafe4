"""What the daemon reads for itself, as opposed to what is sent to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from starlette.routing import Route

from fleetward.api.routes.control import route
from fleetward.daemon.background import PeriodicTask
from fleetward.integrations.madrox.wiring import open_madrox
from fleetward_collector.hooks import parse_hook
from fleetward_collector.ingest import Ingest
from fleetward_collector.panes.exporter import PaneExporter
from fleetward_collector.panes.open_instances import OpenInstances
from fleetward_collector.panes.watcher import PaneWatcher
from fleetward_collector.transcripts.finder import TranscriptFinder
from fleetward_collector.transcripts.follower import TranscriptFollower
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_supervisor.actuators.handlers import CommandTransport
from fleetward_terminal.tmux import Tmux


@dataclass(frozen=True)
class Sources:
    tmux: Tmux | None
    watcher: PaneWatcher | None
    periodic_tasks: list[PeriodicTask]
    api_routes: list[Route]
    transports: list[CommandTransport]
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
    periodic_tasks = []
    if tmux_socket:
        tmux = Tmux(tmux_socket)
        left_open = OpenInstances.of(home, str(tmux_socket))
        panes = watcher = PaneWatcher(tmux, settings, PaneExporter(ingest, left_open), left_open)
        periodic_tasks.append(
            PeriodicTask("pane watcher", settings.pane_poll_s, lambda: panes.poll(clock()))
        )
    finder = TranscriptFinder(tmux) if settings.sources.transcripts else None
    follower = TranscriptFollower(ingest, watcher.trackers if watcher else list, finder)
    periodic_tasks.append(
        PeriodicTask("transcript follower", settings.pane_poll_s, lambda: follower.poll(clock()))
    )
    hooks = route("POST", "/hook", lambda _, body: follower.take(parse_hook(body, clock())))
    madrox, transports, madrox_checks = open_madrox(ingest, home, settings, tmux, watcher, clock)
    checks = [*([watcher.problems] if watcher else []), follower.problems, *madrox_checks]
    return Sources(tmux, watcher, periodic_tasks + madrox, [hooks], transports, checks)
