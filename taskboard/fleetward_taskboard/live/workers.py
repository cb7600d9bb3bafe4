"""The agents as the board sees them: whose they are, what for, and whether they are free."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from fleetward_collector.clients import CLIENT_NAMES
from fleetward_core.incidents import Assessment
from fleetward_core.settings.board import Board
from fleetward_core.vocabulary import SUPERVISOR_AGENT, Action, Activity, IncidentKind, State
from fleetward_supervisor.actuators.base import Capabilities
from fleetward_taskboard.live.state import BoardState
from fleetward_taskboard.task import BoardTask, key_of

START_UP_S = 120

_GENERIC = {"agent", "worker", "any", "general", "generalist", *CLIENT_NAMES}
_RESTING = (State.WAITING, State.IDLE)


@dataclass(frozen=True, kw_only=True)
class Worker:
    name: str
    seen: Assessment | None = None  # None while it is being started
    capabilities: Capabilities = field(default_factory=Capabilities)
    role: str | None = None  # with none, it takes any task
    is_member: bool = True  # of this project
    is_starting: bool = False  # we started it, and have yet to give it its task
    is_paused: bool = False
    is_only_observed: bool = False  # while the rest of the fleet is acted on
    awaits_peer: bool = False
    is_silent: bool = False  # it has sent heartbeats, and they are stale

    @property
    def has_stopped(self) -> bool:
        return self.seen is not None and self.seen.activity == Activity.EXITED

    @property
    def has_died(self) -> bool:
        kinds = [finding.kind for finding in self.seen.findings] if self.seen else []
        is_dead = self.seen is not None and self.seen.state == State.DEAD
        return is_dead or IncidentKind.CRASHED in kinds or self.is_silent

    @property
    def is_alive(self) -> bool:
        return not (self.has_stopped or self.has_died)

    @property
    def is_waiting(self) -> bool:
        return self.seen is not None and self.seen.state in _RESTING and not self.is_starting

    def suits(self, task: BoardTask) -> bool:
        return suits(self.role, task.role)

    def occupation(self) -> str | None:
        """Why it could not be given any task."""
        if not self.is_member:
            return "it does not work in the project's folder, and board.agents does not name it"
        if self.is_paused or self.is_only_observed:
            return "it is paused" if self.is_paused else "its mode is observe"
        if self.seen is None:
            return None
        if not self.is_alive:
            return "it has stopped"
        if self.seen.findings:
            return f"it has trouble of its own: {self.seen.findings[0].kind}"
        if self.awaits_peer:
            return "it waits for a peer"
        if self.seen.activity not in (Activity.AT_PROMPT, Activity.STARTING):
            return f"it is not at an empty prompt, but {self.seen.activity}"
        return None

    def can_take(self, action: Action) -> bool:
        """In its pane, or through a handler."""
        by_pane = self.capabilities.has_pane and (
            action != Action.RESTART or self.capabilities.can_resume
        )
        is_bound = self.seen is not None and not self.seen.unbound
        return is_bound and (by_pane or self.capabilities.command_for(action) is not None)


def suits(role: str | None, needed: str | None) -> bool:
    """A backend-developer will do for a developer."""
    needed = specialisation(needed)
    return role is None or needed is None or set(needed.split("-")) <= set(role.split("-"))


def specialisation(name: str | None) -> str | None:
    """That of developer-agent-2 is developer. claude-1, and a pane that was found, have none."""
    if name is None or not re.fullmatch(r"[\w -]+", name):
        return None
    stem = re.sub(r"(-agent)?-?\d*$", "", key_of(name), count=1)
    return None if not stem or stem in _GENERIC else stem


def role_of(name: str, reported: str | None, settings: Board, memory: BoardState) -> str | None:
    for pattern, role in settings.agents.items():
        if name == pattern or fnmatchcase(name, pattern):
            return specialisation(role)
    if name in memory.hired:
        return memory.hired[name].role
    return specialisation(reported or name)


def is_member(
    name: str, folder: Path | None, project: Path | None, settings: Board, memory: BoardState
) -> bool:
    """tasks.md can name anyone, so it cannot draw in an agent that works somewhere else."""
    if name == SUPERVISOR_AGENT:  # it takes no task, and a clone of it would have no limits
        return False
    is_listed = any(name == each or fnmatchcase(name, each) for each in settings.agents)
    if is_listed or name in memory.claimers:
        return True
    if folder is not None and project is not None:
        return folder.is_relative_to(project)
    is_named = any(key_of(trace.agent or "") == key_of(name) for trace in memory.traces.values())
    return name in memory.hired or (is_named and folder is None)


Workers = Mapping[str, Worker]
