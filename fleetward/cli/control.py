"""The operator's commands: approve, reject, ack, review, mode, pause and resume."""

from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.options import Commands, IncidentId, instance_names
from fleetward_core.client import DaemonClient, Row
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting import pauses
from fleetward_core.home import Home
from fleetward_core.text import inert
from fleetward_core.vocabulary import Mode, Verdict

Instance = Annotated[
    str | None,
    typer.Argument(
        help="As `status` shows it. [default: all]",
        show_default=False,
        autocompletion=instance_names,
    ),
]


def running_daemon() -> DaemonClient:
    if client := DaemonClient.find(Home.locate()):
        return client
    raise FleetwardError("the daemon is not running; start `fleetward up`")


def _warn_if_unsaved(result: Row) -> None:
    if why := result.get("unsaved"):
        output.warn(
            f"this is in effect but not saved ({why}); the daemon keeps trying, "
            "and a restart before then would undo it"
        )


def approve(incident: IncidentId) -> None:
    """Carry out what is proposed for an incident."""
    running_daemon().answer(incident, "approve")
    print(
        f"Approved. Incident {incident} will be acted on at the next tick, if it still holds and "
        "no pause or other guard objects."
    )


def reject(incident: IncidentId) -> None:
    """Turn down what is proposed for an incident."""
    running_daemon().answer(incident, "reject")
    print(f"Rejected. Nothing more will be done about incident {incident}.")


def ack(incident: IncidentId) -> None:
    """Take an incident over: no more actions or reminders."""
    running_daemon().answer(incident, "acknowledge")
    print(f"Incident {incident} is yours.")


def review(incident: IncidentId, verdict: Verdict) -> None:
    """Mark an incident right or wrong, for the KPIs and for training."""
    home = Home.locate()
    if client := DaemonClient.find(home):
        client.answer(incident, verdict)
    else:
        from fleetward_store.database import Database
        from fleetward_store.journal import Journal

        with Database(home.database if home.database.exists() else None) as database:
            found = Journal(database).incident(incident)
            found.verdict = verdict
            Journal(database).save([found])
    print(f"Incident {incident} is marked {verdict}.")


def mode(mode: Mode, instance: Instance = None) -> None:
    """Change the mode at once, for the fleet or for one instance."""
    daemon = running_daemon()
    _warn_if_unsaved(daemon.steer(instance, mode=mode))
    print(f"The mode is now {mode}" + (" for that instance." if instance else ", until `up` ends."))
    if instance is None and daemon.view("pulse")["host_modes"]:
        print("The other hosts keep their own modes; `fleetward pause` holds them all.")


def pause(instance: Instance = None) -> None:
    """Start no action until `resume`. Detection and notifications continue."""
    result = running_daemon().steer(instance, paused=True)
    print("Paused.")
    _warn_if_unsaved(result)


def resume(instance: Instance = None) -> None:
    """Undo `pause`. An instance that a handler paused is told to go on."""
    daemon = running_daemon()
    now = daemon.steer(instance, paused=False)
    if now["resumed"]:
        print("Its resume handler will be called at the next tick.")
    left = daemon.about()["paused"] if now["is_paused"] or instance is None else []
    lines = [inert(f"Acting is still {pauses.describe_pause(name)}.") for name in left]
    print("\n".join(lines) or "Resumed.")
    _warn_if_unsaved(now)


COMMANDS: Commands = {
    command.__name__: command for command in (approve, reject, ack, review, mode, pause, resume)
}
