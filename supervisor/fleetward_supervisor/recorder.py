"""Creates decisions and changes their status, keeping the ledger, the log and people informed."""

import logging
from collections.abc import Callable

from fleetward_core.formatting.phrases import other_target, subject_of
from fleetward_core.incident_kinds import LADDERS
from fleetward_core.incidents import Decision, Incident
from fleetward_core.vocabulary import PENDING, Action, DecisionStatus
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.notifications.notices import Notice
from fleetward_supervisor.policy.base import Proposal
from fleetward_supervisor.policy.pacing import ladder_of
from fleetward_supervisor.policy.remedy_stats import RemedyStats

FAULT_PASSED = "the trouble passed first"
TAKEN_OVER = "a person has taken it over"

log = logging.getLogger(__name__)


class DecisionRecorder:
    """Records what its callers have decided, and decides nothing itself."""

    def __init__(
        self, ledger: Ledger, remedy_stats: RemedyStats, notify: Callable[[Notice], None]
    ) -> None:
        self._ledger = ledger
        self._remedy_stats = remedy_stats
        self.notify = notify

    def draft(
        self, incident: Incident, proposal: Proposal, now: float, ladder: str | None = None
    ) -> Decision:
        """Returns a decision that is not in the ledger yet, by default on the incident's ladder."""
        return Decision(
            id=next(self._ledger.decision_ids),
            incident_id=incident.id,
            instance=proposal.instance,
            ladder=ladder or ladder_of(incident),
            action=proposal.action,
            trigger=incident.evidence,
            rationale=proposal.rationale,
            priority=LADDERS[ladder or ladder_of(incident)].priority,
            confidence=incident.confidence,
            created_at=now,
            client=proposal.client,
            message=proposal.message,
            question=proposal.question,
            choice=proposal.choice,
            run=incident.run,
            parent_run=incident.parent_run,
        )

    def set_status(
        self,
        decision: Decision,
        status: DecisionStatus,
        result: str | None = None,
        guard: str | None = None,
    ) -> None:
        if (status, guard, result) == (decision.status, decision.guard, decision.result):
            return  # a held decision is judged again at every tick
        decision.status, decision.guard, decision.result = status, guard, result
        decision.guards += [guard] if guard and guard not in decision.guards else []
        self._ledger.note_decision(decision)
        # A guard's other objections come with a notice, which says more.
        if status == DecisionStatus.HELD or guard is None:
            line = f"{decision.action} {status}" + (f": {result}" if result else "")
            incident = self._ledger.incident(decision.incident_id)
            who = other_target(decision, incident) or subject_of(incident)
            log.info("#%d %s %s", incident.id, who, line)

    def expire(self, incident: Incident, why: str) -> None:
        """Drops the incident's last decision, if that is still waiting."""
        last = self._ledger.last_decision(incident)
        if last and last.status in PENDING:
            self.set_status(last, DecisionStatus.EXPIRED, why)

    def escalate(self, incident: Incident, rationale: str, now: float) -> None:
        proposal = Proposal(action=Action.ESCALATE, instance=incident.instance, rationale=rationale)
        decision = self.draft(incident, proposal, now)
        decision.status = DecisionStatus.SENT
        self._ledger.note_decision(decision)
        self.notify(Notice.escalation(incident, decision))

    def credit(self, incident: Incident) -> None:
        """Records which of a closed incident's remedies worked."""
        for decision in self._remedy_stats.credit(incident, self._ledger.decisions(incident)):
            self._ledger.note_decision(decision)
