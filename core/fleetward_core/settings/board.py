"""Settings for the task board: `[board]`."""

import shlex
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from fleetward_core.settings.section import Repeats, Seconds, Section


def _join_words(command: object) -> object:
    return shlex.join(map(str, command)) if isinstance(command, list | tuple) else command


def _require_command(command: str) -> str:
    if not shlex.split(command):
        raise ValueError("should be a command")
    return command


Command = Annotated[str, BeforeValidator(_join_words), AfterValidator(_require_command)]


class CheckSettings(Section):
    """An acceptance command, for the tasks whose ids match a pattern."""

    match: str = Field(default="*", description="A glob pattern for the ids of the tasks to check.")
    command: Command = Field(description="The shell command, which is run in the project.")
    timeout_s: Seconds = Field(default=600, description="How long the command may run.")


class TemplateSettings(Section):
    """How to start an agent for one role."""

    command: Command = Field(description="The command that starts the agent.")


class BoardSettings(Section):
    """The task board: its project, its agents and its time limits."""

    project: Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())] | None = (
        Field(
            default=None,
            description="The folder that the daemon watches, as with `up --project`. If it is set, "
            "the commands in this section apply to that project alone.",
        )
    )
    checks: tuple[CheckSettings, ...] = Field(
        default=(),
        description="Shell commands that a completed task must pass. A command that does not "
        "mention `TASK_ID` runs once for the tasks that are checked together.",
    )
    runner: Command | None = Field(
        default=None, description="The command that runs the project's team, if it has one."
    )
    agents: dict[str, str] = Field(
        default_factory=dict,
        description='Agents\' roles, by a pattern for their names. `""` is any role.',
    )
    templates: dict[str, TemplateSettings] = Field(
        default_factory=dict,
        description="Commands that start an agent in the project, as `run` does, by role. The "
        "one named `agent` is for any role.",
    )
    clone: bool = Field(
        default=True,
        description="Whether a role with no template gets a running agent's command, started "
        "again in a new conversation.",
    )
    max_agents: Annotated[int, Field(ge=0)] = Field(
        default=4, description="No agent is started while the project has this many. 0 starts none."
    )
    no_progress_s: Seconds = Field(
        default=600,
        description="How long overall progress may stand still before `task_no_progress`. While "
        "a task's holder is in a turn, `detect.ceiling_s` applies instead.",
    )
    unblocked_s: Seconds = Field(
        default=60,
        description="How long a task may stay pending or blocked, with nothing holding it up, "
        "before `task_unblocked`.",
    )
    ready_s: Seconds = Field(
        default=120,
        description="How long a ready task may have no holder before `task_unassigned`.",
    )
    assigned_s: Seconds = Field(
        default=300, description="How long an assigned task may go unstarted before `task_stalled`."
    )
    in_progress_s: Seconds = Field(
        default=180,
        description="How long a task in progress may make no progress before `task_stalled`.",
    )
    stopped_s: Seconds = Field(
        default=60,
        description="How long a task's holder may be stopped before `task_orphaned`; at least "
        "two heartbeats.",
    )
    idle_s: Seconds = Field(
        default=180,
        description="How long an agent may leave its first task unstarted before "
        "`task_idle_agent`.",
    )
    disagree_s: Seconds = Field(
        default=30,
        description="How long an orchestrator's report may differ from the file before "
        "`task_disagreement`.",
    )
    flap_rounds: Repeats = Field(
        default=3,
        description="How many times a task may fall back with no new progress before "
        "`task_flapping`. fleetward's own requeues and reopenings count.",
    )
