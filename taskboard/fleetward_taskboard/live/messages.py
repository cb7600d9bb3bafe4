"""The messages sent to agents about tasks. They quote nothing from tasks.md but a plain id."""

from pathlib import Path

from fleetward_supervisor.policy.messages import automatic_message, plain_name_or
from fleetward_taskboard.task import BoardTask


def assignment(task: BoardTask, file: Path) -> str:
    return automatic_message(
        f"You have been given {_name(task)} in {file}. Set its status to in_progress, do it, and "
        "set it to completed once its artifacts exist. If you cannot, set it to blocked with a "
        "Blocker line that says why."
    )


def reminder(task: BoardTask, file: Path) -> str:
    return automatic_message(
        f"You hold {_name(task)} in {file}, and it is not moving. Carry on with it, or set its "
        "status to completed or blocked if that is how it stands."
    )


def withdrawal(task: BoardTask, file: Path) -> str:
    return automatic_message(f"You no longer hold {_name(task)} in {file}. Do no more work on it.")


def invitation(file: Path) -> str:
    return automatic_message(
        f"There is work for you in {file}. Start the task that is assigned to you or, if there is "
        "none, claim one that is ready."
    )


def _name(task: BoardTask) -> str:
    return plain_name_or(task.id, f"the task at line {task.line}")
