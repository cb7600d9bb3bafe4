"""What a person is told."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from fleetward_core.incidents import Decision, Incident
from fleetward_core.text import duration, inert, iso_time, local_time

_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class Notice:
    """Its fields are the keys of the webhook's JSON."""

    id: str  # the same if it is sent again
    type: str  # escalation, proposal, ended, failing, recovered or test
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
    def failing(cls, source: str, problems: Sequence[str], since: float) -> Self:
        """About fleetward itself."""
        more = len(problems) - _PROBLEMS_SHOWN
        told = "; ".join([*problems[:_PROBLEMS_SHOWN], *[f"and {more} more"] * (more > 0)])
        text = f"fleetward is FAILING since {_local(since)}: {told}"
        return cls._about_daemon("failing", source, since, 1, text)

    @classmethod
    def recovered(cls, source: str, cause: str, since: float, until: float) -> Self:
        text = f"fleetward's gap of {duration(until - since)} from {_local(since)} is over: {cause}"
        return cls._about_daemon("recovered", source, since, 4, text)

    @classmethod
    def _about_daemon(cls, type: str, source: str, since: float, priority: int, text: str) -> Self:
        name = f"{type}-{source.replace(' ', '-')}-{since:.0f}"
        return cls(name, type, None, None, None, priority, inert(text))

    @classmethod
    def _about(cls, incident: Incident, type: str, number: int, priority: int, told: str) -> Self:
        text = inert(f"#{incident.id} {incident.instance} {told}")
        subject = (incident.id, incident.instance, incident.kind)
        return cls(f"{type}-{number}", type, *subject, priority, text)


def _local(at: float) -> str:
    return local_time(iso_time(at) or "")
