"""The task board. docs/task-board.md and docs/tasks-file.md say what each setting does."""

import shlex
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from fleetward_core.settings.section import Repeats, Seconds, Section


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


class Template(Section):
    """How to start an agent for the role that it is named after."""

    command: Command


class Board(Section):
    project: Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())] | None = None
    checks: tuple[Check, ...] = ()
    runner: Command | None = None
    agents: dict[str, str] = Field(default_factory=dict)  # roles, by a pattern for names
    templates: dict[str, Template] = Field(default_factory=dict)
    clone: bool = True
    max_agents: Annotated[int, Field(ge=0)] = 4
    no_progress_s: Seconds = 600
    unblocked_s: Seconds = 60
    ready_s: Seconds = 120
    assigned_s: Seconds = 300
    in_progress_s: Seconds = 180
    stopped_s: Seconds = 60
    idle_s: Seconds = 180
    disagree_s: Seconds = 30
    flap_rounds: Repeats = 3
