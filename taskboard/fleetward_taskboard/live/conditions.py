"""The types for a fault that the live board times, and for the remedies that would mend it."""

from dataclasses import dataclass

import psutil

from fleetward_core.incidents import Decision, Incident
from fleetward_core.vocabulary import Action, IncidentKind
from fleetward_taskboard.edits import Edit
from fleetward_taskboard.live.spawning import SpawnSpec
from fleetward_taskboard.live.task_store import subject_of
from fleetward_taskboard.task import BoardTask


@dataclass(frozen=True)
class BoardRemedy:
    """One step that the board can take for a condition."""

    action: Action
    description: str  # what it does, for people
    agent: str | None = None  # the agent acted on; None means the file or the project
    message: str | None = None
    edit: Edit | None = None
    delivered_as: Action | None = None  # what the agent gets, if that is not `action`
    spawn_spec: SpawnSpec | None = None
    process: psutil.Process | None = None  # to be stopped

    def matches(self, decision: Decision, incident: Incident) -> bool:
        instance = self.agent or incident.instance
        return (self.action, instance) == (decision.action, decision.instance)


@dataclass(frozen=True)
class BoardCondition:
    """A fault on the board. It is due, and so an incident, after `limit_s`, unless excused."""

    kind: IncidentKind
    task: BoardTask | None
    message: str
    steps: tuple[BoardRemedy, ...] = ()  # after the last, it is escalated
    limit_s: float = 0
    since: float = 0  # if its limit starts later than when it was first seen
    worked_at: float = 0  # the last real progress
    is_excused: bool = False
    agent: str | None = None  # set if the incident is the agent's, not a task's

    @property
    def key(self) -> tuple[str, IncidentKind]:
        return self.agent or subject_of(self.task), self.kind

    def remedy_for(self, decision: Decision, incident: Incident) -> BoardRemedy | None:
        return next((step for step in self.steps if step.matches(decision, incident)), None)


def edit_remedy(edit: Edit, action: Action = Action.COORDINATE) -> BoardRemedy:
    return BoardRemedy(action, edit.description, edit=edit)
