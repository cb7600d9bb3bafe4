"""The board's history of tasks and agents, saved in the home folder to survive a restart."""

import logging
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from fleetward_taskboard.task import DONE, HELD, BoardTask, TaskStatus, normalised_name

_ACTIVE = (TaskStatus.READY, *HELD)

log = logging.getLogger(__name__)


class TaskHistory(BaseModel):
    """One task's last known state, and its counts of progress and setbacks."""

    status: TaskStatus | None
    agent: str | None = None
    progress: int | None = None
    quarantined: bool = False
    changed_at: float  # when any of the above last changed
    best: int = 0  # the highest progress so far
    rounds: int = 0  # times it has fallen back since its progress last rose
    let_go_by: str | None = None  # the agent that held it at its last setback
    verified: bool = False
    wording: int | None = None  # a digest of the completed task's words, to notice an edit


class ReportedStatus(BaseModel):
    """A status that an orchestrator reported. It is kept while the file disagrees with it."""

    status: TaskStatus
    agent: str | None
    at: float


class SpawnedAgent(BaseModel):
    """An agent that the board started."""

    role: str | None
    at: float


class BoardState(BaseModel):
    """Everything that the board saves. The field names are the keys of the saved JSON."""

    version: Literal[1] = 1
    traces: dict[str, TaskHistory] = Field(default_factory=dict)  # by task id
    ever: set[str] = Field(default_factory=set)  # every id the file has had, normalised
    lost: list[str] = Field(default_factory=list)  # tasks whose completion someone else undid
    reports: dict[str, ReportedStatus] = Field(default_factory=dict)
    hired: dict[str, SpawnedAgent] = Field(default_factory=dict)
    takers: set[str] = Field(default_factory=set)  # agents that have started a task
    claimers: set[str] = Field(default_factory=set)  # agents that have called `claim`
    watched: set[str] = Field(default_factory=set)  # assignees that have been seen running
    progressed_at: float | None = None

    @classmethod
    def load(cls, file: Path) -> Self:
        try:
            return cls.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            log.warning("%s cannot be read, so the board's history starts again", file)
            return cls()

    def observe(
        self, tasks: list[BoardTask], now: float, ours: bool
    ) -> list[tuple[BoardTask, TaskStatus | None]]:
        """Updates the history. Returns the changed tasks, each with its previous status.

        `ours` is true if the board made the change, which then does not count as a regression.
        """
        was_completed = self._completed()
        by_id = {task.id: task for task in reversed(tasks)}
        before, self.traces = self.traces, {}
        changed = []
        for name, task in reversed(by_id.items()):
            old = before.get(name)
            self.traces[name] = new = self._next(task, old, now)
            if new is not old:
                changed.append((task, old.status if old else None))
        self.ever |= set(map(normalised_name, by_id))
        self.takers |= {
            t.agent for t in tasks if t.agent and t.status in (TaskStatus.IN_PROGRESS, *DONE)
        }
        self.reports = {
            name: report
            for name, report in self.reports.items()
            if name in by_id and not agrees(report, by_id[name])
        }
        completed = self._completed()
        if len(completed) < len(was_completed) and not ours:
            self.lost = sorted({*self.lost, *(was_completed - completed)})
        elif len(completed) > len(was_completed):
            self.lost = []  # the completed count is rising again
        return changed

    def _completed(self) -> set[str]:
        return {
            name for name, history in self.traces.items() if history.status == TaskStatus.COMPLETED
        }

    def _next(self, task: BoardTask, old: TaskHistory | None, now: float) -> TaskHistory:
        facts = {
            "status": task.status,
            "agent": task.agent,
            "progress": task.progress,
            "quarantined": task.is_quarantined,
        }
        if old is None:
            return TaskHistory.model_validate(
                facts | {"changed_at": now, "best": task.progress or 0}
            )
        if task.status is None or all(getattr(old, key) == fact for key, fact in facts.items()):
            return old
        new = old.model_copy(update=facts | {"changed_at": now})
        new.verified = old.verified and task.status == TaskStatus.COMPLETED
        if task.status in DONE and old.status != task.status:
            self.progressed_at = now
        elif old.best < (task.progress or 0) < 100:
            new.best, self.progressed_at = task.progress or 0, now
            new.rounds = 0
        if _fell_back(old.status, task.status):
            new.rounds, new.let_go_by = new.rounds + 1, old.agent or old.let_go_by
        if task.is_quarantined:  # so that the count starts at zero when it is released
            new.rounds = 0
        return new


def agrees(report: ReportedStatus, task: BoardTask) -> bool:
    names_a_holder = report.status in HELD and report.agent is not None
    is_same_holder = not names_a_holder or task.is_held_by(report.agent or "")
    return report.status == task.status and is_same_holder


def _fell_back(old: TaskStatus | None, new: TaskStatus | None) -> bool:
    """Whether the change is a setback. Going through blocked to ready counts only once."""
    if new == TaskStatus.BLOCKED:
        return old in _ACTIVE
    return new in (TaskStatus.READY, TaskStatus.PENDING) and old in (*HELD, TaskStatus.COMPLETED)
