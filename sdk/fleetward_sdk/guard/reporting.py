"""Tells a daemon, if there is one, of a loop that a guard found."""

from functools import cache
from typing import TYPE_CHECKING

from fleetward_core.home import Home
from fleetward_sdk.connection import Connection, DaemonUnavailableError
from fleetward_sdk.guard.history import CallHistory, Loop

if TYPE_CHECKING:
    from fleetward_sdk.instance import Instance


def report(loop: Loop, history: CallHistory, name: str | None) -> None:
    """Queues the report, and never waits for the daemon."""
    try:
        Connection(home := Home.locate()).url()
    except DaemonUnavailableError:
        return
    from fleetward_sdk.context import current  # these load OpenTelemetry
    from fleetward_sdk.reporter import Reporter

    text = f"A guard {'stopped' if loop.was_told else 'warned'} the agent: {loop.evidence}"
    if here := current.get():  # that instance reports its own calls, which must not count twice
        Reporter(here.lifecycle.emitter).status(text)
        return
    agent = _instance(home, name)
    if not loop.was_told:
        with agent.turn():  # from these calls, the daemon finds the same loop
            for call in history.calls():
                with agent.tool(call.tool, call.arguments) as reported:
                    reported.result, reported.failed = call.result, not call.ok
    agent.status(text)


@cache
def _instance(_home: Home, name: str | None) -> "Instance":
    """One for each name, until the process exits."""
    from fleetward_sdk.instance import Instance

    return Instance(name)
