"""Writes a project's tasks.md from a few words, and reads it back."""

from fleetward_taskboard.file.document import TaskDocument
from tests.support import FIXTURES

SAMPLE = (FIXTURES / "board" / "tasks.md").read_text("utf-8")


def entry(name, status, after="none", **fields):
    more = "".join(f"- {key.replace('_', ' ').title()}: {value}\n" for key, value in fields.items())
    return f"### {name}\n- Status: {status}\n- Dependencies: {after}\n{more}\n"


def write_tasks(folder, *entries):
    (folder / "tasks.md").write_text("# Tasks\n\n" + "".join(entries))
    return folder


def tasks_in(folder):
    return {task.id: task for task in TaskDocument((folder / "tasks.md").read_bytes()).tasks}


def statuses(folder):
    return {name: task.status for name, task in tasks_in(folder).items()}
