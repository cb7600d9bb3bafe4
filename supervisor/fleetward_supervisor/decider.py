"""Takes each incident's next step, from where it stands now. Sends no key and reads no clock."""

import logging

from fleetward_collector.terminal.watcher import Target
from fleetward_core.errors import FleetwardError
from fleetward_core.incidents import Assessment, Decision, Incident
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import (
    MID_TURN,
    Action,
    Activity,
    DecisionStatus,
    Outcome,
    Verdict,
)
from fleetward_supervisor.guards import UNSAFE_SCREEN, Situation, objection
from fleetward_supervisor.incidents import standing_finding
from fleetward_supervisor.keyboard import Delivery
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.policy import PRIORITY, nudge_for

_PENDING = (DecisionStatus.HELD, DecisionStatus.PROPOSED, DecisionStatus.APPROVED)
# After one of these, the incident is a person's.
_FINAL = (DecisionStatus.SENT, DecisionStatus.REJECTED, DecisionStatus.OBSERVED)
_LONGEST_ACTION_S = 60

log = logging.getLogger(__name__)


class Decider:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger = ledger
        self._limits = settings.act
        self._mode = settings.mode

    def advance(self, incident: Incident, seen: Assessment, target: Target | None) -> None:
        last = self._last(incident)
        status = last.status if last else None
        if status == DecisionStatus.ACTING or status in _FINAL:
            return
        finding = standing_finding(incident, seen)
        if last and status == DecisionStatus.UNCONFIRMED and seen.activity not in MID_TURN:
            self._escalate(incident, f"{last.result}", seen.at)
        elif finding is None or incident.verdict == Verdict.WRONG:
            self._expire(incident)
        elif last and status in _PENDING:
            self._guard(incident, last, seen, target)
        elif incident.held_at < seen.at:
            return  # the trouble is back, but has not lasted long enough yet
        elif message := nudge_for(incident.kind):
            decision = self._decide(incident, Action.INTERRUPT, finding.evidence, seen.at)
            decision.message = message
            self._guard(incident, decision, seen, target)
        else:
            self._escalate(incident, incident.evidence, seen.at)

    def conclude(self, incident: Incident, seen: Assessment | None) -> None:
        """For an incident that has just closed."""
        self._expire(incident)
        last = self._last(incident)
        stopped = seen and incident.outcome == Outcome.FINISHED and seen.activity != Activity.EXITED
        if seen and stopped and last and last.status == DecisionStatus.CONFIRMED:
            self._escalate(incident, "it answered the interrupt, then stopped working", seen.at)

    def is_unsettled(self, incident: Incident, seen: Assessment) -> bool:
        """Whether the agent may be at its prompt only because we interrupted it."""
        return any(
            decision.status == DecisionStatus.ACTING
            or (
                decision.status == DecisionStatus.UNCONFIRMED
                and seen.activity_since < (decision.acted_at or 0) + _LONGEST_ACTION_S
            )
            for decision in self._ledger.decisions(incident)
        )

    def record(self, decision: Decision, delivery: Delivery, now: float) -> None:
        if delivery.status != DecisionStatus.REFUSED:
            self._set(decision, delivery.status, None, delivery.result)
            return
        decision.acted_at = None
        incident = self._ledger.incident(decision.incident_id)
        if incident is None or incident.closed_at is not None:
            self._set(decision, DecisionStatus.EXPIRED, None, delivery.result)
        else:
            self._defer(incident, decision, delivery.result, now)

    def answer(self, incident: Incident, approved: bool, now: float) -> None:
        """An approval is only noted here. The next tick checks that the trouble is still there."""
        last = self._last(incident)
        answerable = (DecisionStatus.PROPOSED,) if approved else _PENDING
        if last is None or last.status not in answerable:
            why = f"its last decision is {last.action} ({last.status})" if last else "it has none"
            raise FleetwardError(f"incident {incident.id} has no proposal waiting: {why}")
        last.answered_at = now
        self._set(last, DecisionStatus.APPROVED if approved else DecisionStatus.REJECTED)

    def _guard(
        self, incident: Incident, decision: Decision, seen: Assessment, target: Target | None
    ) -> None:
        guard = objection(
            Situation(
                limits=self._limits,
                mode=(target and target.mode) or self._mode,
                has_pane=target is not None,
                screen_is_safe=target is not None and target.safe_to_interrupt,
                unbound=seen.unbound,
                approved=decision.answered_at is not None,
                budget_spent=self._ledger.budget_spent(incident),
                cooling=seen.at < self._ledger.cooled_at(incident.instance),
                acts_this_hour=self._ledger.acts_since(seen.at - 3600),
            )
        )
        if guard is None:
            decision.status, decision.guard = DecisionStatus.ACTING, None
            decision.acted_at = seen.at
            self._ledger.note_decision(decision)
        elif guard is UNSAFE_SCREEN:
            self._defer(incident, decision, guard.reason, seen.at)
        else:
            self._set(decision, guard.status, guard.name, guard.reason)
            if guard.status == DecisionStatus.BLOCKED:
                self._escalate(incident, f"it cannot be interrupted: {guard.reason}", seen.at)

    def _defer(self, incident: Incident, decision: Decision, reason: str, now: float) -> None:
        ready_at = max(
            decision.answered_at or decision.created_at, self._ledger.cooled_at(decision.instance)
        )
        if now - ready_at < self._limits.defer_s:
            self._set(decision, DecisionStatus.HELD, UNSAFE_SCREEN.name, reason)
        else:
            self._set(decision, DecisionStatus.REFUSED, UNSAFE_SCREEN.name, reason)
            self._escalate(incident, f"it cannot be interrupted: {reason}", now)

    def _expire(self, incident: Incident) -> None:
        last = self._last(incident)
        if last and last.status in _PENDING:
            self._set(last, DecisionStatus.EXPIRED, None, "the trouble passed first")

    def _escalate(self, incident: Incident, rationale: str, now: float) -> None:
        self._decide(incident, Action.ESCALATE, rationale, now).status = DecisionStatus.SENT
        log.warning("#%d %s NEEDS YOU: %s", incident.id, incident.instance, rationale)

    def _decide(self, incident: Incident, action: Action, rationale: str, now: float) -> Decision:
        decision = Decision(
            id=next(self._ledger.decision_ids),
            incident_id=incident.id,
            instance=incident.instance,
            action=action,
            status=DecisionStatus.HELD,
            rationale=rationale,
            priority=PRIORITY[incident.kind],
            confidence=incident.confidence,
            created_at=now,
        )
        self._ledger.note_decision(decision)
        return decision

    def _set(
        self,
        decision: Decision,
        status: DecisionStatus,
        guard: str | None = None,
        result: str | None = None,
    ) -> None:
        # A held decision is tried again at every tick, and is no news unless its reason changes.
        is_news = status not in _PENDING or result != decision.result
        decision.status, decision.guard, decision.result = status, guard, result
        self._ledger.note_decision(decision)
        if is_news and status != DecisionStatus.BLOCKED:
            number = decision.incident_id
            if status == DecisionStatus.PROPOSED:
                result = f"run `fleetward approve {number}` or `fleetward reject {number}`"
            told = f"{decision.action} {status}" + (f": {result}" if result else "")
            log.info("#%d %s %s", number, decision.instance, told)

    def _last(self, incident: Incident) -> Decision | None:
        return next(reversed(self._ledger.decisions(incident)), None)
