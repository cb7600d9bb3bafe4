"""The few lines that `exec` prints about what went wrong and what was done."""

from pathlib import Path

from fleetward_core.text import inert
from fleetward_core.vocabulary import Action, DecisionStatus
from fleetward_store.database import Database
from fleetward_store.journal import Journal

_MOST_INCIDENTS = 6


def account(store: Path) -> list[str]:
    """Returns a line for each of the last incidents that got a decision, and one for each step."""
    with Database(store) as database:
        journal = Journal(database)
        incidents = sorted(journal.incidents(), key=lambda incident: incident.id)
        decisions = [d for d in journal.decisions(incidents) if d.status != DecisionStatus.EXPIRED]
    decided = [each for each in incidents if any(d.incident_id == each.id for d in decisions)]
    lines = []
    for incident in decided[-_MOST_INCIDENTS:]:
        lines.append(f"{incident.kind}: {incident.evidence}")
        for decision in (each for each in decisions if each.incident_id == incident.id):
            said = decision.rationale if decision.action == Action.ESCALATE else decision.result
            lines.append(f"  {decision.action} {decision.status}" + f": {said}" * bool(said))
            if (decision.action, decision.status) == (Action.TERMINATE, DecisionStatus.CONFIRMED):
                break
    return list(map(inert, lines))
