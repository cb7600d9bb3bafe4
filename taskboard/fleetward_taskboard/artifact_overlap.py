"""Detects tasks whose artifacts overlap, so that two agents never work on the same files."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from fleetward_taskboard.task import BoardTask

_Path = tuple[str, ...]


class ArtifactIndex:
    """The paths and glob patterns that a set of tasks works on."""

    def __init__(self, tasks: Iterable[BoardTask] = ()) -> None:
        self._paths: dict[_Path, str] = {}  # path -> id of the task that lists it
        self._folders: dict[_Path, str] = {}  # the same for every parent folder
        self._patterns: dict[_Path, str] = {}
        for task in tasks:
            self.add(task)

    def add(self, task: BoardTask) -> None:
        for artifact in task.artifacts:
            path = _parts(artifact)
            self._paths[path] = task.id
            self._folders |= dict.fromkeys(_above(path), task.id)
            self._patterns |= {path: task.id} if "*" in artifact else {}

    def collision(self, task: BoardTask) -> str | None:
        for artifact in task.artifacts:
            path = _parts(artifact)
            loose = self._paths if "*" in artifact else self._patterns
            owners = (
                self._folders.get(path),
                *map(self._paths.get, (path, *_above(path))),
                *(owner for other, owner in loose.items() if _match(path, other)),
            )
            if owner := next(filter(None, owners), None):
                return f"{owner} is at work on {artifact}"
        return None


def _parts(artifact: str) -> _Path:
    return tuple(part for part in re.split(r"[\\/]", artifact) if part not in ("", "."))


def _above(path: _Path) -> list[_Path]:
    return [path[:length] for length in range(len(path))]


def _match(one: _Path, other: _Path) -> bool:
    a, b = "/".join(one), "/".join(other)
    return fnmatchcase(a, b) or fnmatchcase(b, a)
