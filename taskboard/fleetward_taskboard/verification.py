"""Checks a task's completion: its artifacts, its sub-tasks and its acceptance commands."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from threading import Event

from fleetward_core.checks import run_check
from fleetward_core.settings.board import CheckSettings
from fleetward_taskboard.task import BoardTask

_TASK_VARIABLE = "TASK_ID"


def locate(project: Path, artifact: str) -> Path | None:
    """Resolves an artifact's path. Returns None if it, or a symlink in it, leaves the project."""
    text = artifact.replace("\\", "/").replace("\0", " ")
    is_here = text.startswith("/") and Path(os.path.realpath(text)).is_relative_to(project)
    names = [text]
    if re.match(r"/|~/|[A-Za-z]:/", text) and not is_here:
        # The path may come from another machine, or from before the project was moved. The
        # project's name can occur in it twice, for example as a package's name too.
        parts = text.split("/")
        names = ["/".join(parts[n + 1 :]) for n, part in enumerate(parts) if part == project.name]
    paths = (Path(os.path.realpath(project / name)) for name in names)
    inside = [path for path in paths if path.is_relative_to(project)]
    return next(filter(os.path.exists, inside), inside[-1] if inside else None)


def outside_artifacts(project: Path, task: BoardTask) -> list[str]:
    return [name for name in task.artifacts if locate(project, name) is None]


def completion_flaw(project: Path, task: BoardTask) -> str | None:
    flaws = [f"its sub-task {name} is open" for name in task.open_subtasks]
    for name in task.artifacts:
        path = locate(project, name)
        if path is None:
            flaws.append(f"{name} is outside the project")
        elif not (found := _matches(project, path)):
            flaws.append(f"{name} is missing")
        elif not any(_has_content(project, each) for each in found):
            flaws.append(f"{name} is empty")
    more = f", and {len(flaws) - 3} more" if len(flaws) > 3 else ""
    return ", ".join(flaws[:3]) + more if flaws else None


def artifacts_touched_at(project: Path, task: BoardTask) -> float:
    times = [0.0]
    for name in task.artifacts:
        with suppress(OSError, ValueError):
            times += [path.stat().st_mtime] if (path := locate(project, name)) else []
    return max(times)


def checks_for(task: BoardTask, checks: Iterable[CheckSettings]) -> list[CheckSettings]:
    return [c for c in checks if fnmatchcase(task.id.casefold(), c.match.casefold())]


def failed_checks(
    project: Path,
    tasks: Iterable[BoardTask],
    checks: Sequence[CheckSettings],
    stopping: Event | None = None,
) -> dict[str, str]:
    """Runs the acceptance commands, and returns the failures by task id.

    A command that does not use TASK_ID runs once for all tasks.
    """
    results: dict[tuple[CheckSettings, str | None], str | None] = {}
    failures = {}
    for task in tasks:
        for check in checks_for(task, checks):
            run = (check, task.id if _TASK_VARIABLE in check.command else None)
            if run not in results:
                results[run] = _run(project, *run, stopping or Event())
            if failure := results[run]:
                failures[task.id] = f"its acceptance command `{check.command}` {failure}"
                break
    return failures


def _run(project: Path, check: CheckSettings, task_id: str | None, stopping: Event) -> str | None:
    """Runs one check. The id is untrusted, so it is passed in a variable, never in the command."""
    environment = os.environ | ({_TASK_VARIABLE: task_id} if task_id else {})
    return run_check(check.command, project, environment, check.timeout_s, stopping)


def _matches(project: Path, path: Path) -> list[Path]:
    with suppress(OSError, ValueError):
        if path.exists():
            return [path]
        if "*" in str(path):
            return list(project.glob(str(path.relative_to(project))))
    return []


def _has_content(project: Path, path: Path) -> bool:
    with suppress(OSError, RuntimeError):
        files = path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]
        inside = (file for file in files if file.resolve().is_relative_to(project))
        return any(file.is_file() and file.stat().st_size for file in inside)
    return False
