"""Short phrases about incidents, spending and models, for the terminal and the dashboard."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from fleetward_core.text import counted
from fleetward_core.vocabulary import DIALOG, QUESTION, DecisionStatus

if TYPE_CHECKING:  # every command imports this module, and `--help` needs none of these
    from fleetward_core.incidents import Incident
    from fleetward_core.views.fleet import Spending
    from fleetward_core.views.incident import IncidentLink
    from fleetward_core.views.models import Comparison, HoldoutCounts
    from fleetward_core.views.status import DecisionRow, IncidentRow

_ANSWERS = {DIALOG: "CHOICE", QUESTION: "TEXT"}
# A trace id or a UUID, as the whole name or beside a host's.
_GENERATED_ID = re.compile(r"(?<![\w-])[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}(?![\w-])")
_ENDS_IN_ID = re.compile(r"-[0-9a-f]{8}$")


def instance_name(instance: str, role: str | None) -> str:
    """Adds the agent's name to that of an instance which is known by an id."""
    return _with_notes(instance, _role_note(instance, role))


def _role_note(instance: str, role: str | None) -> list[str]:
    return [role] if role and _ENDS_IN_ID.search(instance) else []


def run_name(run: str, parent_run: str | None) -> str:
    """A run's name, without the part that a sub-agent's shares with its parent's."""
    return run.removeprefix(f"{parent_run}/") if parent_run else run


def subject_of(record: Incident | IncidentRow | IncidentLink) -> str:
    """Who an incident is about. Service and agent stand for an instance that has no name."""
    name, notes = record.instance, _subagent_note(record)
    sender = "/".join(filter(None, [record.client, record.role]))
    if sender and (found := _GENERATED_ID.search(name)):
        name = f"{name[: found.start()]}{sender}{name[found.end() :]}"
        notes.insert(0, f"run {found[0][:8]}")
    elif record.role and name == (record.run or "").partition("/")[0]:
        notes.insert(0, sender)
    elif not record.parent_run:
        notes += _role_note(name, record.role)
    return _with_notes(name, notes)


def other_target(decision: DecisionRow, incident: IncidentRow) -> str | None:
    """Who a decision acts on, unless that is who its incident is about."""
    notes = _subagent_note(decision)
    is_same = (decision.instance, notes) == (incident.instance, _subagent_note(incident))
    return None if is_same else _with_notes(decision.instance, notes)


def _subagent_note(record: Incident | IncidentRow | IncidentLink | DecisionRow) -> list[str]:
    if not (record.run and record.parent_run):
        return []
    return [f"sub-agent {run_name(record.run, record.parent_run)}"]


def _with_notes(name: str, notes: list[str]) -> str:
    return f"{name} ({', '.join(notes)})" if notes else name


def answer_command(incident: Incident | IncidentRow) -> str | None:
    what = next((_ANSWERS[name] for name in incident.detectors if name in _ANSWERS), None)
    return what and f"fleetward answer {incident.id} {what}"


def next_commands(incident: IncidentRow) -> str:
    """The commands with which a person can answer an incident that waits for them."""
    last, number = incident.decisions[-1], incident.id
    if last.status == DecisionStatus.PROPOSED:
        return f"{last.action} is proposed; fleetward approve {number}, or reject {number}"
    if command := answer_command(incident):
        return f"{command}, or ack {number}"
    return f"fleetward explain {number}, then ack {number}"


def cost_notes(spending: Spending) -> list[str]:
    """The token count and the caveats to show beside a cost."""
    tokens = (spending.input_tokens or 0) + (spending.output_tokens or 0)
    unpriced = spending.unpriced_calls
    return [
        *[counted(tokens, "token")] * bool(tokens),
        *["estimated from list prices"] * spending.is_estimated,
        *[f"{counted(unpriced, 'call')} with no price"] * bool(unpriced),
        *["other hosts are not counted"] * spending.is_of_this_host_alone,
    ]


def seen_warning(old: Comparison) -> str:
    return f"{old.name} has seen {old.held_out.seen} of the held-out runs, which favours it"


def holdout_summary(result: HoldoutCounts) -> str:
    real, spliced = result.real, result.spliced
    catches = (
        f"{real.caught} of {real.bad} real bad and {spliced.caught} of {spliced.bad} spliced,"
        if real and spliced
        else f"{result.caught} of {result.bad} bad, real or spliced,"
    )
    return f"catches {catches} and flags {result.flagged} of {result.healthy} healthy"
