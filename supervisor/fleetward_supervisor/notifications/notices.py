"""The notices that people are sent, and their wording."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from fleetward_core.formatting.phrases import answer_command, subject_of
from fleetward_core.incidents import Decision, Incident
from fleetward_core.text import duration, inert, iso_time, local_time

_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class Notice:
    """One message to a person. Its fields are the keys of the webhook's JSON."""

    id: str  # the same if it is sent again
    type: str  # escalation, proposal, ended, failing, recovered or test
    incident: int | None
    instance: str | None
    kind: str | None
    priority: int
    text: str
    run: str | None = None
    parent_run: str | None = None  # set if it is about a sub-agent
    client: str | None = None  # for a framework, its service
    role: str | None = None  # the agent's name
    url: str | None = None  # the incident's page on the dashboard, without the token

    @property
    def line(self) -> str:
        return f"{self.text} {self.url}" if self.url else self.text

    @classmethod
    def escalation(cls, incident: Incident, decision: Decision) -> Self:
        summary = f"NEEDS YOU ({incident.kind}): {incident.evidence}; {decision.rationale}"
        if command := answer_command(incident):
            summary += f". Run `{command}`"
        return cls._about_incident(incident, "escalation", decision.id, decision.priority, summary)

    @classmethod
    def proposal(cls, incident: Incident, decision: Decision) -> Self:
        advice = f" ({decision.advice})" if decision.advice else ""
        summary = (
            f"{decision.action} proposed for {incident.kind}: {decision.trigger}{advice}. "
            f"Run `fleetward approve {incident.id}` or `fleetward reject {incident.id}`"
        )
        return cls._about_incident(incident, "proposal", decision.id, decision.priority, summary)

    @classmethod
    def ended(cls, incident: Incident) -> Self:
        summary = f"no longer needs you: its {incident.kind} incident is {incident.outcome}"
        return cls._about_incident(incident, "ended", incident.id, 5, summary)

    @classmethod
    def failing(cls, source: str, problems: Sequence[str], since: float) -> Self:
        """Says that a part of fleetward itself does not work."""
        more = len(problems) - _PROBLEMS_SHOWN
        summary = "; ".join([*problems[:_PROBLEMS_SHOWN], *[f"and {more} more"] * (more > 0)])
        text = f"fleetward is FAILING since {_local(since)}: {summary}"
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
    def _about_incident(
        cls, incident: Incident, type: str, number: int, priority: int, summary: str
    ) -> Self:
        text = inert(f"#{incident.id} {subject_of(incident)} {summary}")
        subject = (incident.id, incident.instance, incident.kind)
        who = (incident.run, incident.parent_run, incident.client, incident.role)
        return cls(f"{type}-{number}", type, *subject, priority, text, *who)


def _local(at: float) -> str:
    return local_time(iso_time(at) or "")
