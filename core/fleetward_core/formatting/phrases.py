"""Short phrases about incidents, spending and models, for the terminal and the dashboard."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Protocol

from fleetward_core.text import counted
from fleetward_core.vocabulary import DIALOG, QUESTION, DecisionStatus

if TYPE_CHECKING:  # every command imports this module, and `--help` needs none of these
    from fleetward_core.incidents import Decision, Incident
    from fleetward_core.views.fleet import Spending
    from fleetward_core.views.incident import IncidentLink
    from fleetward_core.views.models import Comparison, HoldoutCounts
    from fleetward_core.views.status import DecisionRow, IncidentRow

_ANSWERS = {DIALOG: "CHOICE", QUESTION: "TEXT"}
# A trace id or a UUID, as the whole name or beside a host's.
_GENERATED_ID = re.compile(r"(?<![\w-])[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}(?![\w-])")
_ENDS_IN_ID = re.compile(r"-[0-9a-f]{8}$")


def run_name(run: str, parent_run: str | None) -> str:
    """A run's name, without the part that a sub-agent's shares with its parent's."""
    return run.removeprefix(f"{parent_run}/") if parent_run else run


class Sender(Protocol):
    """A row that says which service and agent an instance is."""

    @property
    def instance(self) -> str: ...
    @property
    def client(self) -> str | None: ...
    @property
    def role(self) -> str | None: ...


def name_of(row: Sender) -> str:
    """An instance's name for people. Service and agent stand for one that has only an id."""
    name, notes = _name_and_notes(row)
    return _with_notes(name, notes or _role_note(row))


def subject_of(record: Incident | IncidentRow | IncidentLink) -> str:
    """Who an incident is about."""
    name, notes = _name_and_notes(record)
    if record.role and not notes and name == (record.run or "").partition("/")[0]:
        notes = [_service_and_agent(record)]
    elif not record.parent_run:
        notes = notes or _role_note(record)
    return _with_notes(name, notes + _subagent_note(record))


def _name_and_notes(row: Sender) -> tuple[str, list[str]]:
    name, sender = row.instance, _service_and_agent(row)
    if not (sender and (found := _GENERATED_ID.search(name))):
        return name, []
    return f"{name[: found.start()]}{sender}{name[found.end() :]}", [f"run {found[0][:8]}"]


def _role_note(row: Sender) -> list[str]:
    return [row.role] if row.role and _ENDS_IN_ID.search(row.instance) else []


def _service_and_agent(row: Sender) -> str:
    return "/".join(dict.fromkeys(filter(None, [row.client, row.role])))


def other_target(decision: Decision | DecisionRow, incident: Incident | IncidentRow) -> str | None:
    """Who a decision acts on, unless that is who its incident is about."""
    notes = _subagent_note(decision)
    is_same = (decision.instance, notes) == (incident.instance, _subagent_note(incident))
    return None if is_same else _with_notes(decision.instance, notes)


def _subagent_note(
    record: Incident | IncidentRow | IncidentLink | Decision | DecisionRow,
) -> list[str]:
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
