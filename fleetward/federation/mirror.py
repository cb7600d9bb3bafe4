"""Keeps children's incidents, decisions and states in the parent's own tables.

Every command and page then shows the whole fleet. A row that comes again replaces itself.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from fleetward.federation.protocol import HostReport, IncidentRecord, qualified
from fleetward_core.incidents import Decision, Incident
from fleetward_core.vocabulary import DecisionStatus, Outcome
from fleetward_store.journal import Journal
from fleetward_supervisor.notifications.notices import Notice

_STALE_S = 86_400  # so that a new child's past calls nobody


@dataclass(frozen=True)
class Mirror:
    journal: Journal
    incident_ids: Iterator[int]
    decision_ids: Iterator[int]
    tell: Callable[[Notice], None]
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def store(self, host: str, report: HostReport) -> None:
        states = [replace(each, instance=qualified(each.instance, host)) for each in report.states]
        with self._lock:
            known = self._known(host, [case.incident.id for case in report.cases])
            befores = [known.get(_key(case.incident.id, case.incident)) for case in report.cases]
            cases = [self._renamed(host, *pair) for pair in zip(report.cases, befores, strict=True)]
            decisions = [decision for case in cases for decision in case.decisions]
            self.journal.save([case.incident for case in cases], decisions, states)
        for case, before in zip(cases, befores, strict=True):
            for notice in _news(case, before, report.snapshot.sent_at):
                self.tell(notice)

    def abandon(self, host: str, now: float) -> None:
        with self._lock:
            left = self.journal.incidents("WHERE host = $host AND closed_at IS NULL", host=host)
            self.journal.save([replace(i, closed_at=now, outcome=Outcome.ABANDONED) for i in left])

    def _known(self, host: str, ids: list[int]) -> dict[tuple[int | None, int], IncidentRecord]:
        if not ids:
            return {}
        incidents = self.journal.incidents(
            "WHERE host = $host AND host_id IN (SELECT unnest($ids))", host=host, ids=ids
        )
        cases = {each.id: IncidentRecord(incident=each, decisions=[]) for each in incidents}
        for decision in self.journal.decisions(incidents):
            cases[decision.incident_id].decisions.append(decision)
        return {_key(case.incident.host_id, case.incident): case for case in cases.values()}

    def _renamed(
        self, host: str, case: IncidentRecord, before: IncidentRecord | None
    ) -> IncidentRecord:
        incident = replace(
            case.incident,
            id=before.incident.id if before else next(self.incident_ids),
            instance=qualified(case.incident.instance, host),
            host=host,
            host_id=case.incident.id,
        )
        ids = iter([decision.id for decision in before.decisions] if before else [])
        decisions = [
            replace(
                decision,
                id=next(ids, None) or next(self.decision_ids),
                incident_id=incident.id,
                instance=qualified(decision.instance, host),
            )
            for decision in case.decisions
        ]
        return IncidentRecord(incident=incident, decisions=decisions)


def _key(host_id: int | None, incident: Incident) -> tuple[int | None, int]:
    """With the time, as a child with a new store counts from 1 again."""
    return host_id, round(incident.detected_at)


def _news(case: IncidentRecord, before: IncidentRecord | None, now: float) -> Iterator[Notice]:
    """What the child told its own people, but not what has been overtaken on the way."""
    incident, last = case.incident, next(reversed(case.decisions), None)
    earlier = before.decisions if before else []
    told = {decision.id for decision in earlier if _has_told(decision)}
    if last and last.id not in told and _still_matters(incident, now):
        if last.status == DecisionStatus.SENT:
            yield Notice.escalation(incident, last)
            return
        if last.status == DecisionStatus.PROPOSED:
            yield Notice.proposal(incident, last)
    if told and before and before.incident.closed_at is None and incident.closed_at is not None:
        yield Notice.ended(incident)


def _has_told(decision: Decision) -> bool:
    return decision.status == DecisionStatus.SENT or "approval" in decision.guards


def _still_matters(incident: Incident, now: float) -> bool:
    """A restart that failed is escalated as its incident closes."""
    if incident.closed_at is None:
        return True
    return incident.outcome != Outcome.RESOLVED and now - incident.closed_at < _STALE_S
