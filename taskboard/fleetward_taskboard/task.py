"""A task, as the rest of the board sees it."""

import re
from dataclasses import dataclass
from enum import StrEnum

QUARANTINED = "Quarantined"  # starts the blocker of a task that is set aside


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
    id: str
    line: int
    status: TaskStatus | None  # None if it cannot be told, and then the task is left alone
    title: str = ""
    agent: str | None = None
    role: str | None = None
    priority: int = 2  # 0 is the most urgent
    progress: int | None = None
    dependencies: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    blocker: str | None = None
    added_by: str | None = None
    started_at: float | None = None
    completed_at: float | None = None
    text: str = ""  # its whole entry

    @property
    def holder(self) -> str | None:
        """Files go on naming an agent long after it has let go."""
        return self.agent if self.status in HELD else None

    def is_held_by(self, agent: str) -> bool:
        """People and agents write `Developer 1` for developer-1."""
        return self.holder is not None and key_of(self.holder) == key_of(agent)

    @property
    def is_quarantined(self) -> bool:
        return self.status not in DONE and (self.blocker or "").startswith(QUARANTINED)


def key_of(name: str) -> str:
    """Names that differ only in case or in what parts their words are the same name."""
    return re.sub(r"[\s_-]+", "-", name.strip().casefold())
