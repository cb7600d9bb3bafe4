"""Finds the faults in tasks.md that need no daemon to detect, and the edits that repair them."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from fleetward_core.vocabulary import IncidentKind
from fleetward_taskboard import edits
from fleetward_taskboard.edits import Edit
from fleetward_taskboard.file.document import TaskDocument
from fleetward_taskboard.plan import Plan
from fleetward_taskboard.task import DONE, BoardTask, TaskStatus, normalised_name
from fleetward_taskboard.verification import outside_artifacts

_PLAIN_ID = re.compile(r"(?=.*[\d_-])(?!.*\.\.)[A-Za-z][\w.-]{0,62}[A-Za-z0-9]", re.ASCII)
_MIN_SIMILARITY = 0.85


@dataclass(frozen=True)
class Fault:
    """A problem in the task file, with the edit that repairs it if there is a safe one."""

    kind: IncidentKind
    task: BoardTask | None
    message: str
    edit: Edit | None = None  # None if a person has to repair it
    line: int | None = None  # defaults to the task's first line


def file_faults(document: TaskDocument) -> Iterator[Fault]:
    for problem in filter(None, (document.damage, *document.problems)):
        task = document.find(problem.task) if problem.task else None
        message = f"line {problem.line}: {problem.message}"
        yield Fault(IncidentKind.TASK_UNREADABLE, task, message, line=problem.line)


def plan_faults(
    plan: Plan, project: Path | None, flaws: Mapping[str, str], known_before: Collection[str]
) -> Iterator[Fault]:
    """Finds cycles, missing dependencies, needlessly blocked tasks and bad artifacts.

    `flaws` maps a task id to the reason why its completion is false. `known_before` holds the
    normalised ids that the file has had in the past.
    """
    for cycle in plan.cycles():
        message = f"these tasks wait for each other: {' -> '.join(cycle)}"
        yield Fault(IncidentKind.TASK_CYCLE, plan.document.find(cycle[0]), message)
    for task in plan.tasks:
        for name in plan.missing(task):
            message = f"{task.id} depends on {name}, which does not exist"
            risk = _placeholder_risk(plan, task, name, known_before)
            edit = None if risk else edits.add_placeholder(name, task)
            message += f"; {risk}" if risk else ""
            yield Fault(IncidentKind.TASK_MISSING_DEPENDENCY, task, message, edit)
        if task.status != TaskStatus.READY and plan.is_clear(task):
            why = "its dependencies are done" if task.dependencies else "it waits for nothing"
            message = f"{task.id} is {task.status} although {why}"
            yield Fault(IncidentKind.TASK_UNBLOCKED, task, message, edits.make_ready(task))
        # Redoing the task would not move the path into the project, so a person must fix it.
        if project and (outside := outside_artifacts(project, task)):
            message = f"the artifact {outside[0]} of {task.id} is outside the project"
            yield Fault(IncidentKind.TASK_OUTSIDE_ARTIFACT, task, message)
        elif task.status == TaskStatus.COMPLETED and (flaw := flaws.get(task.id)):
            message = f"{task.id} is marked completed, but {flaw}"
            yield Fault(IncidentKind.TASK_FALSE_COMPLETION, task, message, edits.reopen(task, flaw))


def _placeholder_risk(
    plan: Plan, task: BoardTask, name: str, known_before: Collection[str]
) -> str | None:
    """Returns why a placeholder for the missing dependency would be unsafe, or None."""
    if meant := next((t.id for t in plan.tasks if t is not task and _is_typo(name, t.id)), None):
        return f"was {meant} meant?"
    if normalised_name(name) in known_before:
        return "it was in the file earlier, so put it back or drop the dependency"
    if task.status in DONE:
        return "the task is done, so drop the dependency"
    if not _PLAIN_ID.fullmatch(name):
        return "that does not look like a task's id"
    headings = (line for line in plan.document.lines() if line.lstrip().startswith("#"))
    if any(re.search(rf"(?i)(?<![\w-]){re.escape(name)}(?![\w-])", line) for line in headings):
        return "a heading has that name, but is not read as a task"
    return None


def _is_typo(name: str, known: str) -> bool:
    """Whether `name` is a typo of `known`: task-099 and tsak-99 are of task-99, task-98 is not."""
    (letters, numbers), (its_letters, its_numbers) = _parts(name), _parts(known)
    needed = 0.7 if numbers else _MIN_SIMILARITY
    return numbers == its_numbers and SequenceMatcher(None, letters, its_letters).ratio() >= needed


def _parts(name: str) -> tuple[str, list[str]]:
    return re.sub(r"[\W\d_]", "", name.lower()), [n.lstrip("0") for n in re.findall(r"\d+", name)]
