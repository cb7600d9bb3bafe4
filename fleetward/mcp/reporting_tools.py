"""MCP tools with which an agent reports its status, checkpoints and waits to its work log."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from fleetward.mcp.caller import Caller, Tool
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_sdk.connection import DaemonUnavailableError
from fleetward_sdk.reporter import CheckpointStatus, ProxyReporter

Limit = Annotated[int, Field(ge=1, le=200, description="The most entries to return.")]

_Text = Annotated[str, Field(min_length=1, max_length=2000, description="One or two sentences.")]

_TIMEOUT_S = 20  # for a slow daemon; there is no wait if it is down


def tools(caller: Caller) -> list[Tool]:
    def report(what: Callable[[ProxyReporter], None]) -> str:
        identity = caller.identity()
        # Check the token first: telemetry with a wrong one would make the instance untrusted.
        with suppress(DaemonUnavailableError):
            caller.ask("own/work-log", {"instance": identity.name, "limit": 0})
        what(proxy := ProxyReporter(identity.name, identity.token))
        if proxy.flush(_TIMEOUT_S):
            return f"Recorded for {identity.name}."
        return "fleetward is not answering, so this is held until it does. Carry on."

    def report_status(
        text: _Text, percent: Annotated[float | None, Field(ge=0, le=100)] = None
    ) -> str:
        """Say what you are doing now and, if you can tell, how much of your task is done."""
        return report(lambda proxy: proxy.status(text, percent))

    def log_checkpoint(status: CheckpointStatus, text: _Text) -> str:
        """Log a milestone: `started` or `completed` for your task, `progress` for a step.

        `blocked` calls a person, so say what you need. `failed` means that you have given up.
        """
        return report(lambda proxy: proxy.checkpoint(status, text))

    def wait_for_peer(
        peer: Annotated[str | None, Field(min_length=1, max_length=200, description="Its name.")],
    ) -> str:
        """Declare that you cannot go on until another agent answers, so that a deadlock is noticed.

        It returns at once. New work of yours ends the wait, and so does a call with `peer` null.
        """
        if peer == caller.identity().name:
            raise FleetwardError(f"{peer} is your own name")
        return report(lambda proxy: proxy.wait_for(peer))

    def my_work_log(limit: Limit = 30) -> Row:
        """Your latest statuses, checkpoints and waits, oldest first. Read it after a restart."""
        name = caller.identity().name
        entries = caller.ask("own/work-log", {"instance": name, "limit": limit})
        return {"instance": name, "entries": entries}

    return [
        Tool(report_status),
        Tool(log_checkpoint),
        Tool(wait_for_peer),
        Tool(my_work_log, reads_only=True),
    ]
