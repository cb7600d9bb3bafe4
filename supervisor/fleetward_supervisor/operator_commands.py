"""Applies what a person says about an incident: approve, reject, take over, review, resume."""

from fleetward_core.commands import CommandKind
from fleetward_core.errors import FleetwardError
from fleetward_core.incidents import Incident
from fleetward_core.vocabulary import PENDING, Action, DecisionStatus, Verdict
from fleetward_supervisor.guard_context import GuardContextBuilder
from fleetward_supervisor.guards import consent_objection
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.policy.base import Proposal
from fleetward_supervisor.policy.remedy_stats import RemedyStats
from fleetward_supervisor.recorder import DecisionRecorder


class OperatorCommands:
    """Its callers hold the supervisor's lock, and save the ledger afterwards."""

    def __init__(
        self,
        ledger: Ledger,
        recorder: DecisionRecorder,
        contexts: GuardContextBuilder,
        remedy_stats: RemedyStats,
    ) -> None:
        self._ledger = ledger
        self._recorder = recorder
        self._contexts = contexts
        self._remedy_stats = remedy_stats

    def answer(self, incident: Incident, approved: bool, now: float) -> None:
        """Only records an approval. The next tick checks that the fault is still there."""
        last = self._ledger.last_decision(incident)
        if last is None or last.status not in ((DecisionStatus.PROPOSED,) if approved else PENDING):
            why = f"its last decision is {last.action} ({last.status})" if last else "it has none"
            raise FleetwardError(f"incident {incident.id} has no proposal waiting: {why}")
        last.answered_at = now
        status = DecisionStatus.APPROVED if approved else DecisionStatus.REJECTED
        self._recorder.set_status(last, status)
        self._remedy_stats.learn(last)

    def review(self, incident: Incident, verdict: Verdict) -> None:
        incident.verdict = verdict
        if incident.closed_at is not None:
            self._recorder.credit(incident)

    def acknowledge(self, incident: Incident, now: float) -> None:
        _check_open(incident)
        incident.acknowledged_at = incident.acknowledged_at or now

    def escalate(self, incident: Incident, why: str, now: float) -> None:
        _check_open(incident)
        last = self._ledger.last_decision(incident)
        if last and last.status in (DecisionStatus.SENT, DecisionStatus.PROPOSED):
            raise FleetwardError(f"a person has been called already for incident {incident.id}")
        self._recorder.expire(incident, "a person was called")
        self._recorder.escalate(incident, why, now)

    def resume(self, instance: str, now: float) -> bool:
        """Undoes a handler's pause of the instance. Returns False if there is none.

        Only the guards for mode and pause apply: no budget may keep our own pause in force.
        """
        acts = [
            act
            for act in self._ledger.acts_since(0)
            if act.instance == instance
            and act.action in (Action.PAUSE, Action.RESUME)
            and (act.action, act.status) != (Action.RESUME, DecisionStatus.UNCONFIRMED)
        ]
        last = max(acts, key=lambda act: act.id, default=None)
        if last is None or last.action != Action.PAUSE or last.status == DecisionStatus.ACTING:
            return False
        incident = self._ledger.incident(last.incident_id)
        proposal = Proposal(action=Action.RESUME, instance=instance, rationale="a person asked")
        decision = self._recorder.draft(incident, proposal, now)
        decision.trigger, decision.command = last.trigger, CommandKind.RESUME
        decision.status = DecisionStatus.ACTING
        decision.answered_at = decision.acted_at = now
        if guard := consent_objection(self._contexts.consent(incident, decision, None)):
            raise FleetwardError(f"{instance} stays paused by its handler, because {guard.reason}")
        self._ledger.note_decision(decision)
        return True


def _check_open(incident: Incident) -> None:
    if incident.closed_at is not None:
        raise FleetwardError(f"incident {incident.id} is over: {incident.outcome}")
