"""Wires in a Madrox orchestrator, if the settings name one."""

import os
from collections.abc import Callable
from pathlib import Path

from fleetward.daemon.background import Repeater
from fleetward.integrations.madrox.api import Api
from fleetward.integrations.madrox.log_follower import LogFollower
from fleetward.integrations.madrox.poller import MadroxRoster
from fleetward.integrations.madrox.transport import MadroxTaker
from fleetward_collector.ingest import Ingest
from fleetward_collector.panes.open_instances import OpenInstances
from fleetward_collector.panes.watcher import Watcher
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_supervisor.actuators.handlers import Taker
from fleetward_terminal.tmux import Tmux


def open_madrox(
    ingest: Ingest,
    home: Home,
    settings: Settings,
    tmux: Tmux | None,
    watcher: Watcher | None,
    clock: Callable[[], float],
) -> tuple[list[Repeater], list[Taker], list[Callable[[], list[str]]]]:
    """Returns its pollers, its takers, and the functions that list its problems."""
    url, folder, every_s = settings.madrox.url, settings.madrox.log_dir, settings.pane_poll_s
    chores, takers = list[Repeater](), list[Taker]()
    checks: list[Callable[[], list[str]]] = []
    if url:

        def has_pane(instance: str) -> bool:
            return bool(watcher and watcher.target(instance))

        left_open = OpenInstances.of(home, str(url))
        roster = MadroxRoster(Api(str(url)), ingest, has_pane, settings.ignores, left_open)
        checks.append(roster.problems)
        chores.append(Repeater("Madrox roster", every_s, lambda: roster.poll(clock())))
        takers.append(MadroxTaker(roster, tmux, watcher, clock()))
        if folder is None and (inherited := os.environ.get("MADROX_LOG_DIR")):
            folder = Path(inherited)
    if folder:
        logs = LogFollower(folder, ingest)
        checks.append(logs.problems)
        chores.append(Repeater("Madrox log follower", every_s, lambda: logs.poll(clock())))
    return chores, takers, checks
