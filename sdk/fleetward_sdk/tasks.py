"""`TaskBoard`: the SDK's client of the task board, for claiming, updating and adding tasks."""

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
    """A task on the board, as the daemon last described it."""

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
    """The task board. A call raises `FleetwardError` if the daemon is down or refuses it."""

    def __init__(self, agent: str | None = None, *, token: str | None = None) -> None:
        """`agent` defaults to the name that `fleetward run` gave. An orchestrator needs none."""
        self._identity = inherited() if agent is None else identify(agent, token)
        self._connection = Connection(Home.locate(), self._identity)

    def tasks(self) -> list[Task]:
        return [_task(row) for row in self._connection.call("own/tasks/list", {})]

    def claim(self, task: str | None = None) -> Task | None:
        """Starts the given task, else the one the agent holds, else the next suitable one."""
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
        """Updates a held task. Giving a `blocker` blocks it, and the status `ready` releases it."""
        return _task(
            self._as_agent("update", task=task, progress=progress, status=status, blocker=blocker)
        )

    def finish(self, task: str, artifacts: _Paths = ()) -> Task:
        """Completes a task, if all its artifacts, including these, exist and are not empty."""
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
        """Adds a task, or reports the status of an existing one. Needs the home folder's token."""
        values = {"task": task, "status": status, "agent": agent, "title": title, "role": role}
        lists = {"dependencies": _listed(dependencies), "artifacts": _listed(artifacts)}
        return _task(
            Connection(self._connection.home).call("tasks/report", values | lists, _EDIT_S)
        )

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
