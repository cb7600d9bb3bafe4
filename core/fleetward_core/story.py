"""Incidents, spending and models in words, for the terminal and the dashboard alike."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from fleetward_core.cells import Cells
from fleetward_core.client import Row
from fleetward_core.text import counted, duration, local_time
from fleetward_core.vocabulary import DecisionStatus, IncidentKind


@dataclass(frozen=True)
class Step:
    at: str | None
    text: str
    details: dict[str, str] = field(default_factory=dict)
    screen: str | None = None


def story(row: Row) -> Iterator[Step]:
    def after(start: str, end: str) -> str:
        lapse = datetime.fromisoformat(row[end]) - datetime.fromisoformat(row[start])
        return duration(lapse.total_seconds())

    if row["kind"] == IncidentKind.REQUEST:
        yield Step(row["detected_at"], row["evidence"])
    else:
        yield Step(row["onset_at"], "The trouble began.")
        yield Step(
            row["detected_at"],
            f"Detected {after('onset_at', 'detected_at')} later by "
            f"{', '.join(row['detectors'])}: {row['evidence']}",
        )
    yield from (_step(decision, row) for decision in row["decisions"])
    if row["acknowledged_at"]:
        yield Step(row["acknowledged_at"], "A person took it over.")
    if row["closed_at"]:
        how = "Resolved by new work" if row["resolved_at"] else f"Closed as {row['outcome']}"
        yield Step(row["closed_at"], f"{how}, {after('detected_at', 'closed_at')} after detection.")
    else:
        yield Step(None, "It is still open.")
    if row["verdict"]:
        yield Step(None, f"A person marked it {row['verdict']}.")


def _step(decision: Row, incident: Row) -> Step:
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
    return Step(
        decision["acted_at"] or decision["created_at"],
        f"{decision['action']} {decision['status']}: {decision['rationale']} "
        f"(priority {decision['priority']}, confidence {decision['confidence']:.2f})",
        {label: text for label, text in details.items() if text},
        decision["screen"],
    )


def way_out(incident: Row) -> str:
    """The commands that answer an incident that waits for a person."""
    last, number = incident["decisions"][-1], incident["id"]
    if last["status"] == DecisionStatus.PROPOSED:
        return f"{last['action']} is proposed; fleetward approve {number}, or reject {number}"
    return f"fleetward explain {number}, then ack {number}"


def spent(spending: Row) -> list[str]:
    """What is to be said beside a cost."""
    tokens = (spending["input_tokens"] or 0) + (spending["output_tokens"] or 0)
    unpriced = spending["unpriced_calls"]
    return [
        *[counted(tokens, "token")] * bool(tokens),
        *["estimated from list prices"] * spending["is_estimated"],
        *[f"{counted(unpriced, 'call')} with no price"] * bool(unpriced),
        *["other hosts are not counted"] * spending["is_of_this_host_alone"],
    ]


def on_held_out(result: Row) -> str:
    return "catches {caught} of {bad} bad and flags {flagged} of {healthy} healthy".format(**result)


def of_model(row: Row) -> Cells:
    tested = on_held_out(row["held_out"]) if "held_out" in row else row["problem"] or "-"
    return {
        "Model": row["name"],
        "In use": "yes" if row["in_use"] else "",
        "Trained": local_time(row["trained_at"]) if "trained_at" in row else "-",
        "Runs": str(row.get("runs", "-")),
        "On held-out runs": tested,
    }
