"""The board's view of an agent: its role, whether it is on the project, and whether it is free."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from fleetward_collector.clients import CLIENT_NAMES
from fleetward_core.incidents import Assessment
from fleetward_core.settings.board import BoardSettings
from fleetward_core.vocabulary import SUPERVISOR_AGENT, Action, Activity, IncidentKind, State
from fleetward_supervisor.actuators.base import Capabilities
from fleetward_taskboard.live.state import BoardState
from fleetward_taskboard.task import BoardTask, normalised_name

START_UP_S = 120

_GENERIC = {"agent", "worker", "any", "general", "generalist", *CLIENT_NAMES}
_RESTING = (State.WAITING, State.IDLE)


@dataclass(frozen=True, kw_only=True)
class Worker:
    """An agent that might be given tasks."""

    name: str
    assessment: Assessment | None = None  # None while it is being started
    capabilities: Capabilities = field(default_factory=Capabilities)
    role: str | None = None  # None takes any task
    is_member: bool = True  # whether it works on this project
    is_starting: bool = False  # started by the board, and not yet given its task
    is_paused: bool = False
    is_only_observed: bool = False  # in observe mode, while the rest of the fleet is not
    awaits_peer: bool = False
    is_silent: bool = False  # its heartbeats have gone stale

    @property
    def has_stopped(self) -> bool:
        return self.assessment is not None and self.assessment.activity == Activity.EXITED

    @property
    def has_died(self) -> bool:
        kinds = [finding.kind for finding in self.assessment.findings] if self.assessment else []
        is_dead = self.assessment is not None and self.assessment.state == State.DEAD
        return is_dead or IncidentKind.CRASHED in kinds or self.is_silent

    @property
    def is_alive(self) -> bool:
        return not (self.has_stopped or self.has_died)

    @property
    def is_waiting(self) -> bool:
        return (
            self.assessment is not None
            and self.assessment.state in _RESTING
            and not self.is_starting
        )

    def suits(self, task: BoardTask) -> bool:
        return suits(self.role, task.role)

    def why_unavailable(self) -> str | None:
        """Returns why the agent cannot be given any task, or None."""
        if not self.is_member:
            return "it does not work in the project's folder, and board.agents does not name it"
        if self.is_paused or self.is_only_observed:
            return "it is paused" if self.is_paused else "its mode is observe"
        if self.assessment is None:
            return None
        if not self.is_alive:
            return "it has stopped"
        # What it said of its last task would otherwise keep it from every later one.
        if kinds := [f.kind for f in self.assessment.findings if f.kind != IncidentKind.UNFINISHED]:
            return f"it has trouble of its own: {kinds[0]}"
        if self.awaits_peer:
            return "it waits for a peer"
        if self.assessment.activity not in (Activity.AT_PROMPT, Activity.STARTING):
            return f"it is not at an empty prompt, but {self.assessment.activity}"
        return None

    def can_take(self, action: Action) -> bool:
        """Whether the action can be delivered to the agent, through its pane or a handler."""
        by_pane = self.capabilities.has_pane and (
            action != Action.RESTART or self.capabilities.can_resume
        )
        is_bound = self.assessment is not None and not self.assessment.unbound
        return is_bound and (by_pane or self.capabilities.command_for(action) is not None)


def suits(role: str | None, needed: str | None) -> bool:
    """Whether `role` covers `needed`: a backend-developer can take a developer's task."""
    needed = specialisation(needed)
    return role is None or needed is None or set(needed.split("-")) <= set(role.split("-"))


def specialisation(name: str | None) -> str | None:
    """Derives a role from a name: developer for developer-agent-2, None for claude-1."""
    if name is None or not re.fullmatch(r"[\w -]+", name):
        return None
    stem = re.sub(r"(-agent)?-?\d*$", "", normalised_name(name), count=1)
    return None if not stem or stem in _GENERIC else stem


def role_of(
    name: str, reported: str | None, settings: BoardSettings, state: BoardState
) -> str | None:
    for pattern, role in settings.agents.items():
        if name == pattern or fnmatchcase(name, pattern):
            return specialisation(role)
    if name in state.hired:
        return state.hired[name].role
    return specialisation(reported or name)


def is_member(
    name: str,
    folder: Path | None,
    project: Path | None,
    settings: BoardSettings,
    state: BoardState,
) -> bool:
    """Whether an agent works on the project.

    tasks.md is untrusted, so being named there is not enough for an agent in another folder.
    """
    if name == SUPERVISOR_AGENT:  # it takes no tasks, and its clone would run unrestricted
        return False
    is_listed = any(name == each or fnmatchcase(name, each) for each in settings.agents)
    if is_listed or name in state.claimers:
        return True
    if folder is not None and project is not None:
        return folder.is_relative_to(project)
    is_named = any(
        normalised_name(trace.agent or "") == normalised_name(name)
        for trace in state.traces.values()
    )
    return name in state.hired or (is_named and folder is None)


Workers = Mapping[str, Worker]
