"""MCP tools with which an agent lists, claims, updates and finishes tasks on the board."""

from typing import Annotated, Literal

from pydantic import Field

from fleetward.mcp.caller import Caller, Tool
from fleetward_core.client import Row

_Id = Annotated[str, Field(description="The task's id.")]
_LISTED = ("id", "title", "status", "agent", "role", "assignable", "reason")


def tools(caller: Caller) -> list[Tool]:
    def ask(verb: str, **request: object) -> Row:
        task = caller.ask(f"own/tasks/{verb}", {"instance": caller.identity().name, **request})
        return {"task": task}

    def list_tasks() -> Row:
        """The project's tasks, each with why it can or cannot be claimed."""
        rows = caller.ask("own/tasks/list", {})
        return {"tasks": [{key: row[key] for key in _LISTED} for row in rows]}

    def claim_task(task: _Id | None = None) -> Row:
        """Take a task and start it. Nobody else can then have it. `text` is its whole entry.

        With no id you get the one that you hold already, else the next that suits you, else null.
        """
        return ask("claim", task=task)

    def update_task(
        task: _Id,
        progress: Annotated[int | None, Field(ge=0, le=100)] = None,
        status: Literal["in_progress", "blocked", "review", "failed", "ready"] | None = None,
        blocker: Annotated[str | None, Field(description="Why you cannot go on.")] = None,
    ) -> Row:
        """Update a task of yours. Giving a `blocker` blocks it; the status `ready` releases it."""
        return ask("update", task=task, progress=progress, status=status, blocker=blocker)

    def finish_task(
        task: _Id,
        artifacts: Annotated[
            list[str] | None, Field(description="Further files that you made, in the project.")
        ] = None,
    ) -> Row:
        """Complete a task of yours. All its artifacts must exist and not be empty."""
        return ask("finish", task=task, artifacts=artifacts or [])

    return [
        Tool(list_tasks, reads_only=True),
        Tool(claim_task),
        Tool(update_task),
        Tool(finish_task),
    ]
