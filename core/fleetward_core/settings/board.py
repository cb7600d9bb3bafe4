"""The task board. docs/tasks.md says what each setting does."""

import shlex
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from fleetward_core.settings.section import Seconds, Section


def _joined(command: object) -> object:
    return shlex.join(map(str, command)) if isinstance(command, list | tuple) else command


def _checked(command: str) -> str:
    if not shlex.split(command):
        raise ValueError("should be a command")
    return command


Command = Annotated[str, BeforeValidator(_joined), AfterValidator(_checked)]


class Check(Section):
    """An acceptance command, for the tasks whose ids match a pattern."""

    match: str = "*"
    command: Command
    timeout_s: Seconds = 600


class Board(Section):
    project: Path | None = None
    checks: tuple[Check, ...] = ()
    runner: Command | None = None
