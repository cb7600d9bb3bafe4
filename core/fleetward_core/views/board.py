"""The fields of the task board's report (the API's `tasks` route) that the dashboard shows."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TaskRow:
    id: str
    title: str | None
    status: str | None  # None if it cannot be read
    dependencies: list[str]
    agent: str | None
    progress: int | None
    reason: str  # why it can or cannot be assigned
    unverified: bool = False  # it is marked completed, but was found false or is being checked


@dataclass(frozen=True, kw_only=True)
class FaultRow:
    kind: str
    task: str | None
    message: str
    remedy: str | None


@dataclass(frozen=True, kw_only=True)
class AgentRow:
    instance: str
    tasks: list[str]
    reason: str | None  # why it has no task


@dataclass(frozen=True, kw_only=True)
class BoardReport:
    completed: int
    progress: float | None  # in percent
    tasks: list[TaskRow]
    faults: list[FaultRow]
    agents: list[AgentRow]
    error: str | None = None  # why the file cannot be used now; the rest is from before that
