"""Which incidents the supervisor agent gets before a person is called, and for how long."""

from collections.abc import Callable

from fleetward_core.incident_kinds import CONSULT, KINDS
from fleetward_core.incidents import Decision, Incident
from fleetward_core.settings import Settings
from fleetward_core.text import duration
from fleetward_core.vocabulary import PENDING, SUPERVISOR_AGENT, Action, DecisionStatus
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.policy.base import Proposal
from fleetward_supervisor.policy.messages import consultation
from fleetward_supervisor.recorder import DecisionRecorder

_TO_REACH_S = 60


class Consultant:
    """Hands an incident that has no remedy left to the supervisor agent, or else to a person."""

    def __init__(
        self,
        ledger: Ledger,
        recorder: DecisionRecorder,
        settings: Settings,
        has_agent: Callable[[], bool],
    ) -> None:
        self._ledger = ledger
        self._recorder = recorder
        self._settings = settings
        self._has_agent = has_agent

    def consult_or_escalate(self, incident: Incident, rationale: str, now: float) -> None:
        """A consultation is a decision like any other: the next tick puts it before the guards."""
        if not self._may_consult(incident):
            self._recorder.escalate(incident, rationale, now)
            return
        proposal = Proposal(
            action=Action.CONSULT,
            instance=SUPERVISOR_AGENT,
            rationale=rationale,
            message=consultation(incident.id, incident.kind, incident.instance),
        )
        decision = self._recorder.draft(incident, proposal, now)
        decision.ladder = CONSULT  # it keeps the priority of the incident's own ladder
        self._ledger.note_decision(decision)

    def why_give_up(self, decision: Decision, now: float) -> str | None:
        """Returns why a consultation has failed, or None if the agent still has time."""
        patience_s = self._settings.agent.patience_s
        if not self._has_agent():
            return "the supervisor agent has stopped"
        if decision.status in PENDING:
            is_late = now - decision.created_at >= min(_TO_REACH_S, patience_s)
            return f"the supervisor agent was not told, as {decision.result}" if is_late else None
        if decision.status != DecisionStatus.CONFIRMED:
            return f"the supervisor agent may not have been told: {decision.result}"
        if now - (decision.acted_at or 0) >= patience_s:
            return f"the supervisor agent has not mended it in {duration(patience_s)}"
        return None

    def _may_consult(self, incident: Incident) -> bool:
        """Once until the instance is healthy again, and never after a person has been called."""
        if not KINDS[incident.kind].consults_agent or incident.instance == SUPERVISOR_AGENT:
            return False
        earlier = self._ledger.acts_since_healthy(incident, self._settings.act.refill_s)
        actions = {decision.action for decision in (*earlier, *self._ledger.decisions(incident))}
        return not actions & {Action.CONSULT, Action.ESCALATE} and self._has_agent()
