"""A fault that is watched over time, and the steps that would mend it."""

from dataclasses import dataclass

import psutil

from fleetward_core.vocabulary import Action, IncidentKind
from fleetward_taskboard.edits import Edit
from fleetward_taskboard.live.spawning import SpawnSpec
from fleetward_taskboard.live.task_store import subject_of
from fleetward_taskboard.task import BoardTask


@dataclass(frozen=True)
class BoardRemedy:
    action: Action
    words: str
    agent: str | None = None  # the one acted on; with none, it is the file or the project
    message: str | None = None
    edit: Edit | None = None
    delivered_as: Action | None = None  # to the agent, if not as the action itself
    hire: SpawnSpec | None = None
    process: psutil.Process | None = None


@dataclass(frozen=True)
class BoardCondition:
    """It is an incident once it has lasted for its limit and has no excuse."""

    kind: IncidentKind
    task: BoardTask | None
    message: str
    steps: tuple[BoardRemedy, ...] = ()  # after the last, it is escalated
    limit_s: float = 0
    since: float = 0  # if its limit starts later than when it was first seen
    worked_at: float = 0  # the last real progress
    is_excused: bool = False
    agent: str | None = None  # if it is that agent's incident, and not a task's

    @property
    def key(self) -> tuple[str, IncidentKind]:
        return self.agent or subject_of(self.task), self.kind


def editing(edit: Edit, action: Action = Action.COORDINATE) -> BoardRemedy:
    return BoardRemedy(action, edit.words, edit=edit)
