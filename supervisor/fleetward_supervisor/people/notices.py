"""What a person is told."""

from dataclasses import dataclass
from typing import Self

from fleetward_core.incidents import Decision, Incident
from fleetward_core.text import inert


@dataclass(frozen=True)
class Notice:
    """Its fields are the keys of the webhook's JSON."""

    id: str  # the same if it is sent again
    type: str  # escalation, proposal, ended or test
    incident: int | None
    instance: str | None
    kind: str | None
    priority: int
    text: str

    @classmethod
    def escalation(cls, incident: Incident, decision: Decision) -> Self:
        told = f"NEEDS YOU ({incident.kind}): {incident.evidence}; {decision.rationale}"
        return cls._about(incident, "escalation", decision.id, decision.priority, told)

    @classmethod
    def proposal(cls, incident: Incident, decision: Decision) -> Self:
        advice = f" ({decision.advice})" if decision.advice else ""
        told = (
            f"{decision.action} proposed for {incident.kind}: {decision.trigger}{advice}. "
            f"Run `fleetward approve {incident.id}` or `fleetward reject {incident.id}`"
        )
        return cls._about(incident, "proposal", decision.id, decision.priority, told)

    @classmethod
    def ended(cls, incident: Incident) -> Self:
        told = f"no longer needs you: its {incident.kind} incident is {incident.outcome}"
        return cls._about(incident, "ended", incident.id, 5, told)

    @classmethod
    def _about(cls, incident: Incident, type: str, number: int, priority: int, told: str) -> Self:
        text = inert(f"#{incident.id} {incident.instance} {told}")
        subject = (incident.id, incident.instance, incident.kind)
        return cls(f"{type}-{number}", type, *subject, priority, text)
