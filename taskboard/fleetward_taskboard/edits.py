"""The edits that the board makes to tasks.md, such as assign, requeue and quarantine.

A task that an edit adds is named after its cause, so that it is never added twice.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from fleetward_taskboard.file.document import Changes, TaskDocument
from fleetward_taskboard.file.markup import FieldName
from fleetward_taskboard.plan import provision_id
from fleetward_taskboard.task import QUARANTINED, BoardTask, TaskStatus, normalised_name

AUTHOR = "fleetward"  # the `Added By` value of the tasks that the board adds


@dataclass(frozen=True)
class Edit:
    """A set of field changes and new tasks that is applied to the file as one."""

    description: str  # a description for people
    changes: dict[str, Changes] = field(default_factory=dict)  # by task id
    additions: dict[str, Changes] = field(default_factory=dict)


def apply(document: TaskDocument, edits: Iterable[Edit]) -> None:
    changes: dict[str, Changes] = {}
    additions: dict[str, tuple[str, Changes]] = {}
    for edit in edits:
        changes |= edit.changes
        for name, fields in edit.additions.items():
            if document.find(name) is None:
                additions.setdefault(normalised_name(name), (name, fields))
    document.change(changes)
    document.add(dict(additions.values()))


def combined(parts: Sequence[Edit]) -> Edit | None:
    description = ", and ".join(edit.description for edit in parts)
    changes = {name: fields for edit in parts for name, fields in edit.changes.items()}
    additions = {name: fields for edit in parts for name, fields in edit.additions.items()}
    return Edit(description, changes, additions) if parts else None


def make_ready(task: BoardTask) -> Edit:
    fields = {FieldName.STATUS: TaskStatus.READY} | _cleared(task, FieldName.BLOCKER)
    return Edit(f"make {task.id} ready", {task.id: fields})


def requeue(task: BoardTask) -> Edit:
    fields = {FieldName.STATUS: TaskStatus.READY} | _cleared(task, FieldName.AGENT)
    return Edit(f"requeue {task.id}", {task.id: fields})


def assign(task: BoardTask, agent: str) -> Edit:
    fields = {FieldName.STATUS: TaskStatus.ASSIGNED, FieldName.AGENT: agent} | _cleared(
        task, FieldName.BLOCKER
    )
    return Edit(f"give {task.id} to {agent}", {task.id: fields})


def start(task: BoardTask, agent: str, now: float) -> Edit:
    started = {FieldName.STATUS: TaskStatus.IN_PROGRESS, FieldName.STARTED: timestamp(now)}
    return Edit(f"start {task.id}", {task.id: {**assign(task, agent).changes[task.id], **started}})


def move(task: BoardTask, status: TaskStatus, agent: str | None) -> Edit:
    fields: dict[FieldName, str | None] = {FieldName.STATUS: status}
    if status in (TaskStatus.READY, TaskStatus.PENDING):
        fields |= _cleared(task, FieldName.AGENT)
    elif agent and agent != task.agent:
        fields[FieldName.AGENT] = agent
    return Edit(f"set {task.id} to {status}", {task.id: fields})


def complete(task: BoardTask, artifacts: tuple[str, ...], now: float) -> Edit:
    fields = {FieldName.STATUS: TaskStatus.COMPLETED, FieldName.COMPLETED: timestamp(now)}
    fields |= {} if task.progress is None else {FieldName.PROGRESS: "100"}
    fields |= {} if artifacts == task.artifacts else {FieldName.ARTIFACTS: listed(artifacts)}
    return Edit(f"complete {task.id}", {task.id: fields})


def listed(paths: Sequence[str]) -> str:
    are_plain = all(re.fullmatch(r"[\w./\\*-]+", path) for path in paths)
    return ", ".join(paths if are_plain else (f"`{path}`" for path in paths))


def reopen(task: BoardTask, flaw: str) -> Edit:
    """Sets the task to pending rather than ready, as its dependencies may be reopened too."""
    fields: dict[FieldName, str | None] = {
        FieldName.STATUS: TaskStatus.PENDING,
        FieldName.COMPLETED: None,
    }
    fields |= _cleared(task, FieldName.AGENT) | _cleared(task, FieldName.BLOCKER)
    fields |= {FieldName.PROGRESS: "0"} if task.progress else {}
    if task.added_by == AUTHOR:  # or verification tasks would be added endlessly
        return Edit(f"reopen {task.id}", {task.id: fields})
    name = _derived("verify", task)
    check = _new(
        f"Verify {task.id}",
        f"{task.id} was marked completed, but {flaw}. Check that its work is now really done.",
        after=task.id,
    )
    return Edit(f"reopen {task.id} and add {name}", {task.id: fields}, {name: check})


def quarantine(task: BoardTask, why: str) -> Edit:
    name = _derived("investigate", task)
    before = f" Its last blocker was: {task.blocker}" if task.blocker else ""
    reason = f"{QUARANTINED} by {AUTHOR}: {why}. Remove this line to release it.{before}"
    fields = {FieldName.STATUS: TaskStatus.BLOCKED, FieldName.BLOCKER: reason} | _cleared(
        task, FieldName.AGENT
    )
    if task.added_by == AUTHOR:
        return Edit(f"quarantine {task.id}", {task.id: fields})
    investigation = _new(
        f"Investigate {task.id}",
        f"{task.id} was quarantined: {why}. Find the cause, and write it in that task's entry.",
    )
    return Edit(f"quarantine {task.id} and add {name}", {task.id: fields}, {name: investigation})


def add_placeholder(name: str, dependent: BoardTask) -> Edit:
    placeholder = _new(
        f"Placeholder for {name}",
        f"{dependent.id} depends on this task, which was not in the file. "
        "Work out what it needs from it, and provide that.",
    )
    return Edit(f"add a placeholder for {name}", additions={name: placeholder})


def add_provision(tool: str, task: BoardTask) -> Edit:
    name = provision_id(tool)
    provision = _new(
        f"Provide {tool}", f"{task.id} is blocked for lack of {tool}. Make it available."
    )
    return Edit(f"add {name}", additions={name: provision})


def timestamp(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def _cleared(task: BoardTask, name: FieldName) -> dict[FieldName, str | None]:
    """Returns the change that removes a field, or no change if it already says "none"."""
    return {name: None} if (task.agent if name == FieldName.AGENT else task.blocker) else {}


def _derived(verb: str, task: BoardTask) -> str:
    stem = re.sub(r"[^\w.-]+", "-", task.id).strip("-.")
    return f"{verb}-{stem}"


def _new(title: str, description: str, after: str | None = None) -> Changes:
    return {
        FieldName.TITLE: title,
        FieldName.STATUS: TaskStatus.PENDING if after else TaskStatus.READY,
        FieldName.DESCRIPTION: description,
        FieldName.DEPENDENCIES: after or "none",
        FieldName.ADDED_BY: AUTHOR,
    }
