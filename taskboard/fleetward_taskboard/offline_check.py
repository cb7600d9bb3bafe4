"""Checks and repairs a project's tasks.md without a daemon, for `fleetward tasks`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.settings.board import BoardSettings
from fleetward_core.text import iso_time
from fleetward_core.vocabulary import IncidentKind
from fleetward_taskboard import edits, teams
from fleetward_taskboard.faults import Fault, file_faults, plan_faults
from fleetward_taskboard.file.document import TaskDocument
from fleetward_taskboard.file.storage import TaskFile, named_file, read_bytes
from fleetward_taskboard.plan import Plan, overall_progress
from fleetward_taskboard.requirements import unreferenced
from fleetward_taskboard.task import BoardTask, TaskStatus, normalised_name
from fleetward_taskboard.verification import completion_flaw, failed_checks


def find_file(given: Path) -> TaskFile:
    """Returns the task file, given its path or the project's folder."""
    given = given.expanduser()
    if given.is_file():
        return TaskFile(given.parent.resolve() / given.name)
    if not given.is_dir():
        raise FleetwardError(f"there is no folder {given}")
    path = named_file(given.resolve(), "tasks.md")
    if not path.exists():
        raise FleetwardError(f"there is no tasks.md in {given}")
    return TaskFile(path)


class OfflineCheck:
    """One offline check, or repair, of a task file."""

    def __init__(self, file: TaskFile, settings: BoardSettings) -> None:
        self._file = file
        self._project = file.path.parent
        is_ours = settings.project in (None, self._project, file.path)
        self._settings = (
            settings if is_ours else BoardSettings()
        )  # those checks are for another project
        self._checked: dict[str, str | None] = {}
        self._known_before: set[str] = set()
        with suppress(FleetwardError):
            self._known_before = {
                normalised_name(t.id) for t in TaskDocument(read_bytes(file.backup)).tasks
            }

    def report(self) -> Row:
        plan, faults = self.examine(TaskDocument(self._file.read()))
        return board_row(self._file.path, plan, faults)

    def examine(self, document: TaskDocument) -> tuple[Plan, list[Fault]]:
        if document.damage:  # other faults may only be due to the missing text
            return Plan(document), list(file_faults(document))
        flaws = self._flaws(document)
        plan = Plan(document, flaws)
        faults = [
            *file_faults(document),
            *plan_faults(plan, self._project, flaws, self._known_before),
        ]
        processes = teams.runners(self._project, self._settings.runner)
        if message := teams.two_teams(teams.team_ids(self._project), processes):
            faults.append(Fault(IncidentKind.TASK_TWO_TEAMS, None, message))
        return plan, faults

    def mend(self, document: TaskDocument) -> list[Fault]:
        """Repairs repeatedly, as one repair can call for another. Returns the faults left."""
        tried: set[str] = set()
        while True:
            faults = self.examine(document)[1]
            due = [
                fault.edit for fault in faults if fault.edit and fault.edit.description not in tried
            ]
            if not due:
                return faults
            tried |= {edit.description for edit in due}
            edits.apply(document, due)

    def _flaws(self, document: TaskDocument) -> dict[str, str]:
        completed = [task for task in document.tasks if task.status == TaskStatus.COMPLETED]
        flaws = {task.id: completion_flaw(self._project, task) for task in completed}
        due = [task for task in completed if not flaws[task.id] and task.id not in self._checked]
        failed = failed_checks(self._project, due, self._settings.checks)
        self._checked |= {task.id: failed.get(task.id) for task in due}
        return {name: flaw for name in flaws if (flaw := flaws[name] or self._checked[name])}


def board_row(file: Path, plan: Plan, faults: Iterable[Fault]) -> Row:
    tasks = plan.document.tasks
    completed, progress = overall_progress(tasks, plan.unverified)
    return {
        "file": str(file),
        "completed": completed,
        "progress": progress,
        "tasks": [
            task_row(task, plan.obstacle(task)) | {"unverified": task.id in plan.unverified}
            for task in tasks
        ],
        "faults": [_fault_row(fault) for fault in faults],
        "unreferenced_requirements": [asdict(each) for each in unreferenced(file.parent, tasks)],
        "agents": None,  # only a daemon knows these four
        "error": None,
        "updated_at": None,
        "progressed_at": None,
    }


def task_row(task: BoardTask, obstacle: str | None) -> Row:
    clear = "its dependencies are done" if task.dependencies else "it waits for nothing"
    return {
        "id": task.id,
        "title": task.title,
        "status": task.status,
        "dependencies": list(task.dependencies),
        "agent": task.agent,
        "role": task.role,
        "progress": task.progress,
        "artifacts": list(task.artifacts),
        "blocker": task.blocker,
        "quarantined": task.is_quarantined,
        "started_at": iso_time(task.started_at),
        "completed_at": iso_time(task.completed_at),
        "text": task.text,
        "assignable": obstacle is None,
        "reason": obstacle or f"it can be assigned: {clear}",
    }


def _fault_row(fault: Fault) -> Row:
    return {
        "kind": fault.kind,
        "task": fault.task.id if fault.task else None,
        "message": fault.message,
        "line": fault.line or (fault.task.line if fault.task else None),
        "remedy": fault.edit.description if fault.edit else None,
    }
