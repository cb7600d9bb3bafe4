"""The task board, for an agent that takes work from it or an orchestrator that puts work on it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal

from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_sdk.connection import Connection
from fleetward_sdk.identity import identify, inherited

_EDIT_S = 15  # the daemon waits for others who are writing the file

_Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]


@dataclass(frozen=True)
class Task:
    id: str
    title: str
    status: str | None
    agent: str | None
    role: str | None
    progress: int | None
    dependencies: list[str]
    artifacts: list[str]
    blocker: str | None
    assignable: bool
    reason: str  # why it can or cannot be assigned
    text: str  # its whole entry in the file


class TaskBoard:
    """Each call waits for the daemon, and raises `FleetwardError` if that is away or says no."""

    def __init__(self, agent: str | None = None, *, token: str | None = None) -> None:
        """`agent` defaults to the name that `fleetward run` gave. An orchestrator needs none."""
        self._identity = inherited() if agent is None else identify(agent, token)
        self._connection = Connection(Home.locate(), self._identity)

    def tasks(self) -> list[Task]:
        return [_task(row) for row in self._connection.call("own/tasks/list", {})]

    def claim(self, task: str | None = None) -> Task | None:
        """That task; else the one that the agent holds already; else the next that suits it."""
        row = self._as_agent("claim", task=task)
        return None if row is None else _task(row)

    def update(
        self,
        task: str,
        *,
        progress: int | None = None,
        status: Literal["in_progress", "blocked", "review", "failed", "ready"] | None = None,
        blocker: str | None = None,
    ) -> Task:
        """A blocker blocks it, and `ready` gives it back."""
        return _task(
            self._as_agent("update", task=task, progress=progress, status=status, blocker=blocker)
        )

    def finish(self, task: str, artifacts: _Paths = ()) -> Task:
        """Refused unless all its artifacts, with those given here, are present and not empty."""
        return _task(self._as_agent("finish", task=task, artifacts=_listed(artifacts)))

    def report(
        self,
        task: str,
        status: str | None = None,
        *,
        agent: str | None = None,
        title: str | None = None,
        role: str | None = None,
        dependencies: Iterable[str] | str = (),
        artifacts: _Paths = (),
    ) -> Task:
        """Adds a task or, if it is there, says how it stands. It needs the home's token."""
        told = {"task": task, "status": status, "agent": agent, "title": title, "role": role}
        lists = {"dependencies": _listed(dependencies), "artifacts": _listed(artifacts)}
        return _task(Connection(self._connection.home).call("tasks/report", told | lists, _EDIT_S))

    def _as_agent(self, verb: str, **request: object) -> Any:
        if self._identity is None:
            raise FleetwardError("name the agent, as in TaskBoard('coder'), or start it with `run`")
        request["instance"] = self._identity.name
        return self._connection.call(f"own/tasks/{verb}", request, _EDIT_S)


def _task(row: dict[str, Any]) -> Task:
    return Task(**{field.name: row[field.name] for field in fields(Task)})


def _listed(items: _Paths) -> list[str]:
    return [
        os.fspath(item) for item in ([items] if isinstance(items, str | os.PathLike) else items)
    ]
