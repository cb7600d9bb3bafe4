"""Copies the children's incidents, decisions and states into the parent's own tables.

Every command and page then shows the whole fleet. A row that is sent again replaces its copy.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from fleetward.federation.protocol import HostReport, IncidentRecord, qualified
from fleetward_core.incidents import Decision, Incident
from fleetward_core.vocabulary import DecisionStatus, Outcome
from fleetward_store.journal import Journal
from fleetward_supervisor.notifications.notices import Notice

_STALE_S = 86_400  # so that a new child's old incidents notify nobody


@dataclass(frozen=True)
class Mirror:
    """Stores a child's report under the parent's ids, and sends notices for what is new."""

    journal: Journal
    incident_ids: Iterator[int]
    decision_ids: Iterator[int]
    notify: Callable[[Notice], None]
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def store(self, host: str, report: HostReport) -> None:
        states = [replace(each, instance=qualified(each.instance, host)) for each in report.states]
        with self._lock:
            known = self._known(host, [record.incident.id for record in report.cases])
            previous = [
                known.get(_key(record.incident.id, record.incident)) for record in report.cases
            ]
            records = [
                self._with_local_ids(host, *pair)
                for pair in zip(report.cases, previous, strict=True)
            ]
            decisions = [decision for record in records for decision in record.decisions]
            self.journal.save([record.incident for record in records], decisions, states)
        for record, before in zip(records, previous, strict=True):
            for notice in _new_notices(record, before, report.snapshot.sent_at):
                self.notify(notice)

    def abandon(self, host: str, now: float) -> None:
        """Closes the open incidents of a host that was forgotten."""
        with self._lock:
            left = self.journal.incidents("WHERE host = $host AND closed_at IS NULL", host=host)
            self.journal.save([replace(i, closed_at=now, outcome=Outcome.ABANDONED) for i in left])

    def _known(self, host: str, ids: list[int]) -> dict[tuple[int | None, int], IncidentRecord]:
        if not ids:
            return {}
        incidents = self.journal.incidents(
            "WHERE host = $host AND host_id IN (SELECT unnest($ids))", host=host, ids=ids
        )
        records = {each.id: IncidentRecord(incident=each, decisions=[]) for each in incidents}
        for decision in self.journal.decisions(incidents):
            records[decision.incident_id].decisions.append(decision)
        return {
            _key(record.incident.host_id, record.incident): record for record in records.values()
        }

    def _with_local_ids(
        self, host: str, record: IncidentRecord, before: IncidentRecord | None
    ) -> IncidentRecord:
        incident = replace(
            record.incident,
            id=before.incident.id if before else next(self.incident_ids),
            instance=qualified(record.incident.instance, host),
            host=host,
            host_id=record.incident.id,
        )
        ids = iter([decision.id for decision in before.decisions] if before else [])
        decisions = [
            replace(
                decision,
                id=next(ids, None) or next(self.decision_ids),
                incident_id=incident.id,
                instance=qualified(decision.instance, host),
            )
            for decision in record.decisions
        ]
        return IncidentRecord(incident=incident, decisions=decisions)


def _key(host_id: int | None, incident: Incident) -> tuple[int | None, int]:
    """Includes the time, since a child with a new store counts its ids from 1 again."""
    return host_id, round(incident.detected_at)


def _new_notices(
    record: IncidentRecord, before: IncidentRecord | None, now: float
) -> Iterator[Notice]:
    """The notices that the child sent for this incident, except those that are out of date."""
    incident, last = record.incident, next(reversed(record.decisions), None)
    earlier = before.decisions if before else []
    notified = {decision.id for decision in earlier if _was_notified(decision)}
    if last and last.id not in notified and _still_matters(incident, now):
        if last.status == DecisionStatus.SENT:
            yield Notice.escalation(incident, last)
            return
        if last.status == DecisionStatus.PROPOSED:
            yield Notice.proposal(incident, last)
    if notified and before and before.incident.closed_at is None and incident.closed_at is not None:
        yield Notice.ended(incident)


def _was_notified(decision: Decision) -> bool:
    return decision.status == DecisionStatus.SENT or "approval" in decision.guards


def _still_matters(incident: Incident, now: float) -> bool:
    """A closed incident can still need a person: a failed restart is escalated as it closes."""
    if incident.closed_at is None:
        return True
    return incident.outcome != Outcome.RESOLVED and now - incident.closed_at < _STALE_S
