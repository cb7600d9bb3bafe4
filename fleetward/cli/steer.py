"""The commands that give a person's answer to the running daemon."""

from typing import Annotated

import typer

from fleetward.cli.options import Commands
from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.vocabulary import Verdict

IncidentId = Annotated[
    int, typer.Argument(metavar="ID", min=0, max=2**62, help="As `fleetward incidents` shows it.")
]


def _daemon() -> DaemonClient:
    if client := DaemonClient.find(Home.locate()):
        return client
    raise FleetwardError("the daemon is not running; start `fleetward up`")


def approve(incident: IncidentId) -> None:
    """Carry out what is proposed for an incident."""
    _daemon().approve(incident)
    print(f"Approved. If incident {incident} still holds at the next tick, it will be acted on.")


def reject(incident: IncidentId) -> None:
    """Turn down what is proposed for an incident."""
    _daemon().reject(incident)
    print(f"Rejected. Nothing more will be done about incident {incident}.")


def review(incident: IncidentId, verdict: Verdict) -> None:
    """Mark an incident right or wrong, for the KPIs."""
    _daemon().review(incident, verdict)
    print(f"Incident {incident} is marked {verdict}.")


COMMANDS: Commands = {"approve": approve, "reject": reject, "review": review}
