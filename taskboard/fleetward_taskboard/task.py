"""`BoardTask`, one parsed task of tasks.md, and its statuses."""

import re
from dataclasses import dataclass
from enum import StrEnum

QUARANTINED = "Quarantined"  # the prefix of a quarantined task's blocker


class TaskStatus(StrEnum):
    PENDING = "pending"
    READY = "ready"
    ASSIGNED = "assigned"
    IN_PROGRESS = "in_progress"
    BLOCKED = "blocked"
    REVIEW = "review"
    COMPLETED = "completed"
    FAILED = "failed"


HELD = (TaskStatus.ASSIGNED, TaskStatus.IN_PROGRESS)
UNSTARTED = (TaskStatus.PENDING, TaskStatus.READY, TaskStatus.BLOCKED)
DONE = (TaskStatus.REVIEW, TaskStatus.COMPLETED)  # either satisfies a dependency


@dataclass(frozen=True, kw_only=True)
class BoardTask:
    """A task as it stands in the file."""

    id: str
    line: int
    status: TaskStatus | None  # None if ambiguous; such a task is left alone
    title: str = ""
    agent: str | None = None
    role: str | None = None
    priority: int = 2  # 0 is the most urgent
    progress: int | None = None
    dependencies: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    open_subtasks: tuple[str, ...] = ()  # their ids, or else their first words
    blocker: str | None = None
    added_by: str | None = None
    started_at: float | None = None
    completed_at: float | None = None
    text: str = ""  # the task's full text in the file

    @property
    def holder(self) -> str | None:
        """The agent that holds the task now. Files often keep the name after the agent is done."""
        return self.agent if self.status in HELD else None

    def is_held_by(self, agent: str) -> bool:
        """Compares names loosely, since people and agents write `Developer 1` for developer-1."""
        return self.holder is not None and normalised_name(self.holder) == normalised_name(agent)

    @property
    def is_quarantined(self) -> bool:
        return self.status not in DONE and (self.blocker or "").startswith(QUARANTINED)


def normalised_name(name: str) -> str:
    """Normalises a name or id for comparison, ignoring case and the kind of word separator."""
    return re.sub(r"[\s_-]+", "-", name.strip().casefold())
