"""Wires the daemon's parts together. They stop in the reverse of the order that they start in."""

import socket
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from fleetward.daemon import api
from fleetward.daemon.background import Repeater
from fleetward.daemon.intake import open_intake, start_listeners
from fleetward.daemon.sources import open_sources
from fleetward.importer import Importer
from fleetward.reports import Reports
from fleetward_core.client import Row
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_models.learning.shelf import ModelInUse, Shelf
from fleetward_supervisor.hands import TmuxReach
from fleetward_supervisor.keyboard import Keyboard
from fleetward_supervisor.loop import Supervisor


def start_parts(
    stack: ExitStack,
    home: Home,
    settings: Settings,
    listener: socket.socket,
    tmux_socket: Path | None,
    clock: Callable[[], float],
) -> int:
    """Returns the gRPC port."""
    intake = open_intake(stack, home, settings, clock)
    sources = open_sources(intake.ingest, home, settings, tmux_socket, clock)
    reach = None
    if sources.tmux and sources.watcher:
        reach = TmuxReach(sources.watcher, Keyboard(sources.tmux))
    supervisor = Supervisor(
        intake.database, intake.writer, settings, ModelInUse(Shelf.of(home)), reach, clock
    )
    stack.callback(supervisor.settle)
    ticking = Repeater("decision loop", settings.tick_s, supervisor.tick)
    chores = [stack.enter_context(chore) for chore in (*intake.chores, *sources.chores, ticking)]

    def problems() -> list[str]:
        return [problem for chore in chores if (problem := chore.problem())]

    def about() -> Row:
        return {"mode": settings.mode, "port": listener.getsockname()[1], "problems": problems()}

    reports = Reports(intake.database, settings, clock)
    routes = [
        *api.routes(reports, supervisor, Importer(intake.writer), about),
        *intake.api_routes,
        *sources.api_routes,
    ]
    return start_listeners(stack, home, settings, intake, listener, routes, problems)
