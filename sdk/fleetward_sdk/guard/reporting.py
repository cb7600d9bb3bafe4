"""Tells a daemon, if there is one, of a loop that a guard found."""

import os
from typing import TYPE_CHECKING

from fleetward_core.home import Home
from fleetward_sdk.connection import Connection, DaemonUnavailableError
from fleetward_sdk.guard.history import CallHistory, Loop

if TYPE_CHECKING:
    from fleetward_sdk.instance import Instance

_instances: "dict[tuple[int, Home, str | None], Instance]" = {}  # open until the process exits


def report(loop: Loop, history: CallHistory, name: str | None) -> None:
    """Queues the report, and never waits for the daemon."""
    try:
        Connection(home := Home.locate()).url()
    except DaemonUnavailableError:
        return
    from fleetward_sdk.context import current  # these load OpenTelemetry
    from fleetward_sdk.instance import Instance
    from fleetward_sdk.lifecycle import open_lifecycle
    from fleetward_sdk.reporter import Reporter

    text = f"A guard {'stopped' if loop.was_told else 'warned'} the agent: {loop.evidence}"
    agent = _instances.get(key := (os.getpid(), home, name))
    here = current.get()
    owner = here.lifecycle if here else open_lifecycle(home, name) if name else None
    # The program's own instance reports its calls, and another of its name would replace it.
    if owner and not (agent and agent._lifecycle is owner):
        Reporter(owner.emitter).status(text)
        return
    agent = _instances[key] = agent or Instance(name)
    if not loop.was_told:
        with agent.turn():  # from these calls, the daemon finds the same loop
            for call in history.take_calls():
                with agent.tool(call.tool, call.arguments) as reported:
                    reported.result, reported.failed = call.result, not call.ok
    agent.status(text)
