"""The faults that the file and the project's folder show by themselves, with their remedies."""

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
from fleetward_taskboard.task import DONE, BoardTask, TaskStatus, key_of
from fleetward_taskboard.verification import outside_artifacts

_PLAIN_ID = re.compile(r"(?=.*[\d_-])(?!.*\.\.)[A-Za-z][\w.-]{0,62}[A-Za-z0-9]", re.ASCII)
_ALIKE = 0.85


@dataclass(frozen=True)
class Fault:
    kind: IncidentKind
    task: BoardTask | None
    message: str
    edit: Edit | None = None  # with none, a person has to mend it
    line: int | None = None  # if not the task's first


def file_faults(document: TaskDocument) -> Iterator[Fault]:
    for problem in filter(None, (document.damage, *document.problems)):
        task = document.find(problem.task) if problem.task else None
        told = f"line {problem.line}: {problem.message}"
        yield Fault(IncidentKind.TASK_UNREADABLE, task, told, line=problem.line)


def plan_faults(
    plan: Plan, project: Path | None, flaws: Mapping[str, str], known_before: Collection[str]
) -> Iterator[Fault]:
    """`flaws` says, by task, why a completion is false. `known_before` has the keys of ids."""
    for ring in plan.cycles():
        told = f"these tasks wait for each other: {' -> '.join(ring)}"
        yield Fault(IncidentKind.TASK_CYCLE, plan.document.find(ring[0]), told)
    for task in plan.tasks:
        for name in plan.missing(task):
            told = f"{task.id} depends on {name}, which does not exist"
            doubt = _placeholder_doubt(plan, task, name, known_before)
            edit = None if doubt else edits.add_placeholder(name, task)
            told += f"; {doubt}" if doubt else ""
            yield Fault(IncidentKind.TASK_MISSING_DEPENDENCY, task, told, edit)
        if task.status != TaskStatus.READY and plan.is_clear(task):
            why = "its dependencies are done" if task.dependencies else "it waits for nothing"
            told = f"{task.id} is {task.status} although {why}"
            yield Fault(IncidentKind.TASK_UNBLOCKED, task, told, edits.make_ready(task))
        # Doing the task again would not bring the path inside, so that is for a person.
        if project and (outside := outside_artifacts(project, task)):
            told = f"the artifact {outside[0]} of {task.id} is outside the project"
            yield Fault(IncidentKind.TASK_OUTSIDE_ARTIFACT, task, told)
        elif task.status == TaskStatus.COMPLETED and (flaw := flaws.get(task.id)):
            told = f"{task.id} is marked completed, but {flaw}"
            yield Fault(IncidentKind.TASK_FALSE_COMPLETION, task, told, edits.reopen(task, flaw))


def _placeholder_doubt(
    plan: Plan, task: BoardTask, name: str, known_before: Collection[str]
) -> str | None:
    """Why a placeholder would not be safe."""
    if meant := next((t.id for t in plan.tasks if t is not task and _is_slip(name, t.id)), None):
        return f"was {meant} meant?"
    if key_of(name) in known_before:
        return "it was in the file earlier, so put it back or drop the dependency"
    if task.status in DONE:
        return "the task is done, so drop the dependency"
    if not _PLAIN_ID.fullmatch(name):
        return "that does not look like a task's id"
    headings = (line for line in plan.document.lines() if line.lstrip().startswith("#"))
    if any(re.search(rf"(?i)(?<![\w-]){re.escape(name)}(?![\w-])", line) for line in headings):
        return "a heading has that name, but is not read as a task"
    return None


def _is_slip(name: str, known: str) -> bool:
    """task-99 is no slip for task-98, but it is for task-099 and so is tsak-99."""
    (letters, numbers), (its_letters, its_numbers) = _parts(name), _parts(known)
    needed = 0.7 if numbers else _ALIKE
    return numbers == its_numbers and SequenceMatcher(None, letters, its_letters).ratio() >= needed


def _parts(name: str) -> tuple[str, list[str]]:
    return re.sub(r"[\W\d_]", "", name.lower()), [n.lstrip("0") for n in re.findall(r"\d+", name)]
