"""The command that tells an incident's story."""

from collections.abc import Iterator
from datetime import datetime

from fleetward.cli import output
from fleetward.cli.options import Commands, Config, IncidentId, Json
from fleetward.cli.read import open_reports
from fleetward_core.client import Row
from fleetward_core.text import duration, inert, local_time

_SCREEN_LINES = 15


def explain(incident: IncidentId, as_json: Json = False, config: Config = None) -> None:
    """Tell what was seen in an incident, what was decided and why, and how it ended."""
    with open_reports(config) as reports:
        row = reports.incident(incident)
    if as_json:
        output.print_json(row)
    else:
        print("\n".join(map(inert, _story(row))))


def _story(row: Row) -> Iterator[str]:
    def after(start: str, end: str) -> str:
        lapse = datetime.fromisoformat(row[end]) - datetime.fromisoformat(row[start])
        return duration(lapse.total_seconds())

    yield f"Incident {row['id']}: {row['instance']}, {row['kind']}"
    yield f"{local_time(row['onset_at'])}  The trouble began."
    yield (
        f"{local_time(row['detected_at'])}  Detected {after('onset_at', 'detected_at')} later by "
        f"{', '.join(row['detectors'])}: {row['evidence']}"
    )
    for decision in row["decisions"]:
        yield from _step(decision, row)
    if row["acknowledged_at"]:
        yield f"{local_time(row['acknowledged_at'])}  A person took it over."
    if row["closed_at"]:
        how = "Resolved by new work" if row["resolved_at"] else f"Closed as {row['outcome']}"
        took = after("detected_at", "closed_at")
        yield f"{local_time(row['closed_at'])}  {how}, {took} after detection."
    else:
        yield "It is still open."
    if row["verdict"]:
        yield f"A person marked it {row['verdict']}."


def _step(decision: Row, incident: Row) -> Iterator[str]:
    yield (
        f"{local_time(decision['acted_at'] or decision['created_at'])}  "
        f"{decision['action']} {decision['status']}: {decision['rationale']} "
        f"(priority {decision['priority']}, confidence {decision['confidence']:.2f})"
    )
    details = {
        "to": decision["instance"] != incident["instance"] and decision["instance"],
        "trigger": decision["trigger"] != incident["evidence"] and decision["trigger"],
        "guards": ", ".join(decision["guards"]),
        "answered": decision["answered_at"]
        and f"by a person at {local_time(decision['answered_at'])}",
        "record": decision["advice"],
        "message": decision["message"],
        "result": decision["result"],
        "outcome": {True: "it worked", False: "it did not work"}.get(decision["worked"]),
    }
    yield from (f"    {label + ':':<10}{text}" for label, text in details.items() if text)
    shown = [line for line in (decision["screen"] or "").splitlines() if line.strip()]
    yield from (f"    | {line}" for line in shown[-_SCREEN_LINES:])


COMMANDS: Commands = {"explain": explain}
