"""Incidents, spending and models in words, for the terminal and the dashboard alike."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from fleetward_core.client import Row
from fleetward_core.formatting.cells import Cells
from fleetward_core.text import counted, duration, local_time
from fleetward_core.vocabulary import DecisionStatus, IncidentKind, Verdict

_AT_ONCE_S = 1  # a status that is stored this soon is the one that the decision was drafted with
_WITH_MESSAGE = (DecisionStatus.OBSERVED, DecisionStatus.PROPOSED, DecisionStatus.ACTING)
_STATUS_WORDS = {
    DecisionStatus.ACTING: "started",
    DecisionStatus.APPROVED: "approved by a person",
    DecisionStatus.REJECTED: "rejected by a person",
}


@dataclass(frozen=True)
class StoryEntry:
    at: str | None
    text: str
    details: dict[str, str] = field(default_factory=dict)
    screen: str | None = None


def story(row: Row) -> Iterator[StoryEntry]:
    """Each step was true at its time. What is known only in hindsight, or not when, has no time.

    The row's `history` is missing for another host's incident, and for an imported one.
    """
    history = row.get("history", ())
    findings = [change for change in history if change["type"] == "incident"]
    steps = list(_detection(row, findings))
    for decision in row["decisions"]:
        changes = [change for change in history if change.get("decision") == decision["id"]]
        steps += _course(decision, row, changes or list(_timed_statuses(decision)))
    if row["acknowledged_at"]:
        steps.append(StoryEntry(row["acknowledged_at"], "A person took it over."))
    if row["closed_at"]:
        how = "Resolved by new work" if row["resolved_at"] else f"Closed as {row['outcome']}"
        took = duration(_seconds(row["detected_at"], row["closed_at"]))
        steps.append(StoryEntry(row["closed_at"], f"{how}, {took} after detection."))
    yield from sorted(steps, key=lambda step: (step.at is None, step.at))
    yield from _hindsight(row)


def _seconds(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


def _detection(row: Row, findings: list[Row]) -> Iterator[StoryEntry]:
    if row["kind"] == IncidentKind.REQUEST:
        yield StoryEntry(row["detected_at"], row["evidence"])
        return
    # Detectors that fire later are added to the incident, and may replace its evidence.
    first = (row if len(row["detectors"]) == 1 else {}) | (findings[0] if findings else {})
    named = first.get("detectors", ())
    text = f"Detected {duration(_seconds(row['onset_at'], row['detected_at']))} later"
    text += f" by {', '.join(named)}" if named else ""
    yield StoryEntry(row["onset_at"], "The trouble began.")
    yield StoryEntry(row["detected_at"], text + (f": {first['evidence']}" if first else "."))
    for before, change in pairwise(findings):
        if change["kind"] != before["kind"]:
            yield StoryEntry(change["at"], f"Now seen as {change['kind']}: {change['evidence']}")
    if others := ", ".join(name for name in row["detectors"] if name not in named):
        is_told = any(each["evidence"] == row["evidence"] for each in (*findings, first) if each)
        text = f"While it was open, it was {'also ' if named else ''}found by {others}"
        yield StoryEntry(None, text + ("." if is_told else f": {row['evidence']}"))


def _timed_statuses(decision: Row) -> Iterator[Row]:
    """The statuses whose times the decision itself records."""
    if decision["status"] == DecisionStatus.SENT:
        yield {"at": decision["created_at"], "status": DecisionStatus.SENT}
    if decision["answered_at"]:
        is_rejected = decision["status"] == DecisionStatus.REJECTED
        answer = DecisionStatus.REJECTED if is_rejected else DecisionStatus.APPROVED
        yield {"at": decision["answered_at"], "status": answer}
    if decision["acted_at"]:
        yield {"at": decision["acted_at"], "status": DecisionStatus.ACTING}


def _course(decision: Row, incident: Row, changes: list[Row]) -> Iterator[StoryEntry]:
    """A step for each status that the decision has had. The first one gives its reasons."""
    if not changes or changes[-1]["status"] != decision["status"]:
        changes = [*changes, decision | {"at": None}]
    if not changes[0]["at"] or _seconds(decision["created_at"], changes[0]["at"]) > _AT_ONCE_S:
        changes = [{"at": decision["created_at"], "status": "drafted"}, *changes]
    for change in changes:
        status = change["status"]
        text = f"{decision['action']} {_STATUS_WORDS.get(status, status)}"
        details = {}
        if change is changes[0]:
            text += (
                f": {decision['rationale']} "
                f"(priority {decision['priority']}, confidence {decision['confidence']:.2f})"
            )
            details = {
                "to": decision["instance"] != incident["instance"] and decision["instance"],
                "trigger": decision["trigger"] != incident["evidence"] and decision["trigger"],
                "record": decision["advice"],
            }
        details |= {
            "guard": change.get("guard"),
            "message": status in _WITH_MESSAGE and decision["message"],
            "result": change.get("result"),
        }
        shown = {label: words for label, words in details.items() if words}
        yield StoryEntry(
            change["at"], text, shown, decision["screen"] if change is changes[-1] else None
        )


def _hindsight(row: Row) -> Iterator[StoryEntry]:
    if not row["closed_at"]:
        yield StoryEntry(None, "It is still open.")
    for act in row["decisions"]:
        if act["worked"] is not None and act["acted_at"] and row["kind"] != IncidentKind.REQUEST:
            outcome = "it worked" if act["worked"] else "it did not end the trouble"
            yield StoryEntry(
                None, f"The {act['action']} of {local_time(act['acted_at'])}: {outcome}."
            )
    if row["verdict"] == Verdict.WRONG:
        yield StoryEntry(None, "A person marked it wrong: a false alarm, so no remedy is credited.")
    elif row["verdict"]:
        yield StoryEntry(None, f"A person marked it {row['verdict']}.")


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
