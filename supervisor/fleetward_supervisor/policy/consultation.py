"""Which incidents the supervisor agent gets before a person is called, and for how long."""

from collections.abc import Callable

from fleetward_core.incidents import Decision, Incident
from fleetward_core.settings import Settings
from fleetward_core.text import duration
from fleetward_core.vocabulary import (
    NO_PROGRESS,
    PENDING,
    SUPERVISOR_AGENT,
    Action,
    DecisionStatus,
    IncidentKind,
)
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.policy.ladders import CONSULT
from fleetward_supervisor.policy.messages import consultation
from fleetward_supervisor.policy.planner import Planner

# The guards that mean "out of remedies". Any other is a reason for nobody to act.
OUT_OF_REMEDIES = (
    "budget",
    "restart_storm",
    "cannot_resume",
    "no_helper",
    "no_rule_agrees",
    "no_handler",
)

# Questions, money and the provider's troubles are for a person.
_KINDS = (
    *NO_PROGRESS,
    IncidentKind.CRASHED,
    IncidentKind.WAITING,
    IncidentKind.DEADLOCK,
    IncidentKind.IMBALANCE,
)
_TO_REACH_S = 60


class Consultant:
    def __init__(
        self, ledger: Ledger, planner: Planner, settings: Settings, is_on_duty: Callable[[], bool]
    ) -> None:
        self._ledger = ledger
        self._planner = planner
        self._settings = settings
        self._is_on_duty = is_on_duty

    def draft(self, incident: Incident, rationale: str, now: float) -> Decision | None:
        """Once in a spell of trouble, and not after a person has been called."""
        if incident.kind not in _KINDS or incident.instance == SUPERVISOR_AGENT:
            return None
        earlier = self._ledger.acts_in_spell(incident, self._settings.act.refill_s)
        actions = {decision.action for decision in (*earlier, *self._ledger.decisions(incident))}
        if actions & {Action.CONSULT, Action.ESCALATE} or not self._is_on_duty():
            return None
        decision = self._planner.draft(incident, Action.CONSULT, incident.evidence, rationale, now)
        decision.instance, decision.ladder = SUPERVISOR_AGENT, CONSULT
        decision.message = consultation(incident.id, incident.kind, incident.instance)
        return decision

    def why_give_up(self, decision: Decision, now: float) -> str | None:
        patience_s = self._settings.agent.patience_s
        if not self._is_on_duty():
            return "the supervisor agent has stopped"
        if decision.status in PENDING:
            is_late = now - decision.created_at >= min(_TO_REACH_S, patience_s)
            return f"the supervisor agent was not told, as {decision.result}" if is_late else None
        if decision.status != DecisionStatus.CONFIRMED:
            return f"the supervisor agent may not have been told: {decision.result}"
        if now - (decision.acted_at or 0) >= patience_s:
            return f"the supervisor agent has not mended it in {duration(patience_s)}"
        return None
