"""Infers dependencies and readiness for a tasks.md that is written as a checklist."""

from collections.abc import Mapping
from dataclasses import replace

from fleetward_taskboard.file.markup import FieldName
from fleetward_taskboard.file.outline import Entry
from fleetward_taskboard.task import DONE, BoardTask, TaskStatus

_PARALLEL = "[P]"  # GitHub Spec Kit's mark for items that can run in parallel


def in_order(found: list[tuple[BoardTask, Entry]]) -> list[tuple[BoardTask, Entry]]:
    """Makes each item that has no dependencies depend on the previous item or parallel group."""
    needs = {task.id: task.dependencies for task, _ in found}
    named = {name for names in needs.values() for name in names}
    done = {task.id for task, _ in found if task.status in DONE}
    before: list[str] = []
    run: list[str] = []
    tasks = []
    for task, entry in found:
        if _PARALLEL not in entry.heading and run:
            before, run = run, []
        if not (task.id in done or task.dependencies or entry.all(FieldName.DEPENDENCIES)):
            # Explicit dependencies take priority, so an inferred one must not create a cycle.
            free = (n for n in before if task.id not in named or not _depends_on(n, task.id, needs))
            needs[task.id] = tuple(name for name in free if name != task.id)
            task = replace(task, dependencies=needs[task.id])
        if _PARALLEL in entry.heading:
            run.append(task.id)
        else:
            before = [task.id]
        is_open = task.status == TaskStatus.PENDING and not (
            entry.all(FieldName.STATUS) or task.blocker
        )
        if is_open and done.issuperset(task.dependencies):
            task = replace(task, status=TaskStatus.READY)
        tasks.append((task, entry))
    return tasks


def _depends_on(one: str, other: str, needs: Mapping[str, tuple[str, ...]]) -> bool:
    seen, ahead = {one}, [one]
    while ahead:
        further = set(needs.get(ahead.pop(), ())) - seen
        seen |= further
        ahead += further
    return other in seen
