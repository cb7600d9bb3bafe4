"""Launches a new agent in tmux for the board, from a template or as a clone of a running one."""

import re
import shlex
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Protocol

import psutil

from fleetward_collector.clients import profiles
from fleetward_collector.panes.watcher import PaneTarget, PaneWatcher
from fleetward_core.binding import Binder
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.vocabulary import SUPERVISOR_AGENT
from fleetward_terminal import launch
from fleetward_terminal.keyboard import PaneInput
from fleetward_terminal.profile import profile_of_program
from fleetward_terminal.relaunch import Relauncher
from fleetward_terminal.tmux import Tmux

_START_UP_S = 60
_NO_PROJECT = Path("/")


@dataclass(frozen=True)
class SpawnSpec:
    """How to start a new agent: from a template's command, or as a clone."""

    role: str | None
    command: str | None = None  # from a template
    clone_of: str | None = None

    @property
    def description(self) -> str:
        origin = f"a clone of {self.clone_of}" if self.clone_of else "an agent from its template"
        return f"start {origin}" + (f" as a {self.role}" if self.role else "")


Greet = Callable[[str], object]  # sends a new agent its first message


class Spawner(Protocol):
    """Starts agents, and knows where the running ones work."""

    def folder_of(self, instance: str) -> Path | None: ...

    def can_clone(self, instance: str) -> bool: ...

    def free_name(self, role: str | None, taken: set[str]) -> str: ...

    def start(self, spawn_spec: SpawnSpec, name: str, project: Path) -> Greet | None:
        """Starts an agent, and waits for its prompt.

        Returns a function that sends its first message, or None if its screen cannot be read.
        """


class PaneSpawner:
    """Starts each agent in its own tmux session."""

    def __init__(self, tmux: Tmux, watcher: PaneWatcher, home: Home, port: int) -> None:
        self._tmux = tmux
        self._watcher = watcher
        self._home = home
        self._port = port
        self._lock = threading.Lock()  # concurrent launches would each start a tmux server

    def folder_of(self, instance: str) -> Path | None:
        target = self._watcher.target(instance)
        if target is None:
            return None
        if target.pane.is_helper or instance == SUPERVISOR_AGENT:  # these have their own jobs
            return _NO_PROJECT
        with suppress(psutil.Error, OSError):
            return Path(
                target.invocation.folder if target.invocation else target.agent.process.cwd()
            )
        return None

    def can_clone(self, instance: str) -> bool:
        target = self._watcher.target(instance)
        return bool(target and target.invocation and target.invocation.afresh())

    def free_name(self, role: str | None, taken: set[str]) -> str:
        stem = re.sub(r"[^a-z0-9]+", "-", role or "").strip("-")[:40] or "agent"
        panes = self._tmux.panes()
        taken = taken | {pane.instance or "" for pane in panes} | {pane.session for pane in panes}
        return next(name for number in count(1) if (name := f"{stem}-{number}") not in taken)

    def start(self, spawn_spec: SpawnSpec, name: str, project: Path) -> Greet | None:
        with self._lock:
            if spawn_spec.command is None:
                self._clone(spawn_spec.clone_of or "", name)
            else:
                words = shlex.split(spawn_spec.command)
                launch.launch(
                    self._tmux,
                    self._home,
                    self._port,
                    words,
                    name,
                    folder=project,
                    profiles=profiles(),
                )
                if not any(profile_of_program(word, profiles()) for word in words):
                    return None
        pane_id = next((pane.id for pane in self._tmux.panes() if pane.session == name), "")
        pane, agent = Relauncher(self._tmux, self._home, profiles()).wait_for_agent(
            pane_id, _START_UP_S
        )
        newcomer = PaneInput(self._tmux, PaneTarget(pane, agent))
        newcomer.wait_for_prompt(_START_UP_S)
        return partial(newcomer.greet, limit_s=_START_UP_S)

    def _clone(self, original: str, name: str) -> None:
        target = self._watcher.target(original)
        fresh = target.invocation.afresh() if target and target.invocation else None
        if target is None or fresh is None:
            raise FleetwardError(f"the command line of {original} is no longer known")
        environment = launch.with_identity(fresh.environment, name, Binder(self._home.token()))
        with launch.entry_command(self._home, fresh.command, fresh.folder, environment) as entry:
            launch.open_session(self._tmux, name, target.pane.mode, entry)
