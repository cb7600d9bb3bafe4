"""Gives an incident and its decisions the form in which the API and the commands show them."""

from collections.abc import Iterable
from dataclasses import fields

from fleetward_core.incidents import Decision, Incident
from fleetward_core.text import iso_time
from fleetward_core.views import parse
from fleetward_core.views.status import DecisionRow, IncidentRow
from fleetward_core.vocabulary import Outcome


def incident_row(incident: Incident, decisions: Iterable[Decision] = ()) -> IncidentRow:
    is_resolved = incident.outcome == Outcome.RESOLVED
    return IncidentRow(
        id=incident.id,
        instance=incident.instance,
        kind=incident.kind,
        detectors=incident.detectors,
        evidence=incident.evidence,
        confidence=incident.confidence,
        onset_at=iso_time(incident.onset_at) or "",
        detected_at=iso_time(incident.detected_at) or "",
        resolved_at=iso_time(incident.closed_at if is_resolved else None),
        closed_at=iso_time(incident.closed_at),
        outcome=incident.outcome,
        verdict=incident.verdict,
        acknowledged_at=iso_time(incident.acknowledged_at),
        imported=incident.imported,
        decisions=[_decision_row(decision) for decision in decisions],
        run=incident.run,
        parent_run=incident.parent_run,
        client=incident.client,
        role=incident.role,
    )


def _decision_row(decision: Decision) -> DecisionRow:
    values = {each.name: getattr(decision, each.name) for each in fields(DecisionRow)}
    times = {name: iso_time(value) for name, value in values.items() if name.endswith("_at")}
    return parse(DecisionRow, values | times)
