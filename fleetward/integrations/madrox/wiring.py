"""Wires in a Madrox orchestrator, if the settings name one."""

import os
from collections.abc import Callable
from pathlib import Path

from fleetward.daemon.background import PeriodicTask
from fleetward.integrations.madrox.api import MadroxApi
from fleetward.integrations.madrox.log_follower import LogFollower
from fleetward.integrations.madrox.poller import MadroxPoller
from fleetward.integrations.madrox.transport import MadroxTransport
from fleetward_collector.ingest import Ingest
from fleetward_collector.panes.open_instances import OpenInstances
from fleetward_collector.panes.watcher import PaneWatcher
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_supervisor.actuators.handlers import CommandTransport
from fleetward_terminal.tmux import Tmux


def open_madrox(
    ingest: Ingest,
    home: Home,
    settings: Settings,
    tmux: Tmux | None,
    watcher: PaneWatcher | None,
    clock: Callable[[], float],
) -> tuple[list[PeriodicTask], list[CommandTransport], list[Callable[[], list[str]]]]:
    """Returns its pollers, its takers, and the functions that list its problems."""
    url, folder, every_s = settings.madrox.url, settings.madrox.log_dir, settings.pane_poll_s
    periodic_tasks, transports = list[PeriodicTask](), list[CommandTransport]()
    checks: list[Callable[[], list[str]]] = []
    if url:

        def has_pane(instance: str) -> bool:
            return bool(watcher and watcher.target(instance))

        left_open = OpenInstances.of(home, str(url))
        roster = MadroxPoller(MadroxApi(str(url)), ingest, has_pane, settings.ignores, left_open)
        checks.append(roster.problems)
        periodic_tasks.append(PeriodicTask("Madrox roster", every_s, lambda: roster.poll(clock())))
        transports.append(MadroxTransport(roster, tmux, watcher, clock()))
        if folder is None and (inherited := os.environ.get("MADROX_LOG_DIR")):
            folder = Path(inherited)
    if folder:
        logs = LogFollower(folder, ingest)
        checks.append(logs.problems)
        periodic_tasks.append(
            PeriodicTask("Madrox log follower", every_s, lambda: logs.poll(clock()))
        )
    return periodic_tasks, transports, checks
