"""Opens the daemon's task board."""

from collections.abc import Callable
from contextlib import ExitStack

from fleetward.daemon.sources import Sources
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_store.writer import Writer
from fleetward_supervisor.actuators.base import InstanceActuator
from fleetward_taskboard.live.board import LiveBoard
from fleetward_taskboard.live.spawning import PaneSpawner
from fleetward_taskboard.live.task_store import TaskStore


def open_board(
    stack: ExitStack,
    home: Home,
    settings: Settings,
    writer: Writer,
    sources: Sources,
    actuator: InstanceActuator,
    port: int,
    clock: Callable[[], float],
) -> LiveBoard:
    task_store = TaskStore(home, settings.board, writer, clock)
    stack.callback(task_store.close)
    tmux, watcher = sources.tmux, sources.watcher
    spawner = PaneSpawner(tmux, watcher, home, port) if tmux and watcher else None
    return LiveBoard(task_store, settings, actuator, spawner)
