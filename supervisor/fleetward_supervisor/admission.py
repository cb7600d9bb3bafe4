"""Puts a decision before the guards, and records their verdict and then the actuator's result."""

from fleetward_core.actions import ACTIONS
from fleetward_core.commands import CommandKind
from fleetward_core.incident_kinds import LADDERS
from fleetward_core.incidents import Decision, Incident
from fleetward_core.settings import ActSettings
from fleetward_core.vocabulary import PENDING, Action, DecisionStatus, IncidentKind
from fleetward_supervisor.actuators.base import Delivery
from fleetward_supervisor.coordinator import Coordinator
from fleetward_supervisor.guard_context import GuardContextBuilder
from fleetward_supervisor.guards import LIFTING, SHARED, UNSAFE_SCREEN, Guard, first_objection
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.notifications.notices import Notice
from fleetward_supervisor.plugins import Plugins
from fleetward_supervisor.policy.base import Situation
from fleetward_supervisor.policy.consultation import Consultant
from fleetward_supervisor.recorder import FAULT_PASSED, DecisionRecorder


class Admission:
    """Admits decisions for sending. An admitted one has the status `acting`: it is an intent."""

    def __init__(
        self,
        ledger: Ledger,
        recorder: DecisionRecorder,
        plugins: Plugins,
        contexts: GuardContextBuilder,
        coordinator: Coordinator,
        consultant: Consultant,
        limits: ActSettings,
    ) -> None:
        self._ledger = ledger
        self._recorder = recorder
        self._plugins = plugins
        self._contexts = contexts
        self._coordinator = coordinator
        self._consultant = consultant
        self._defer_s = limits.defer_s
        self._deferred_since: dict[int, tuple[Decision, float]] = {}  # by the decision's id

    def judge(self, situation: Situation, decision: Decision) -> None:
        """Makes the decision an intent, or records the first guard that objects to it."""
        target = self._plugins.policy(decision.ladder).target(situation, decision)
        guard = first_objection(self._contexts.build(situation, decision, target))
        if guard := guard or SHARED.get(self._coordinator.objection(decision, take=True) or ""):
            self._object(situation.incident, decision, guard, guard.reason, situation.at)
            return
        decision.command = target.command if target else None
        if target and target.command:
            decision.peer, decision.items = target.peer, target.items
        if decision.command == CommandKind.REASSIGN:
            decision.message = None
        decision.status, decision.guard, decision.result = DecisionStatus.ACTING, None, None
        decision.acted_at = situation.at
        self._ledger.note_decision(decision)

    def judge_again(self, situation: Situation, decision: Decision) -> None:
        """Judges a decision that is still waiting, unless its policy no longer wants it."""
        if why := self._plugins.policy(decision.ladder).why_outdated(situation, decision):
            self._recorder.expire(situation.incident, why)
        else:
            self.judge(situation, decision)

    def has_lifted(self, situation: Situation, decision: Decision) -> bool:
        """Whether the decision was stopped by a pause, a mode or a cap that has now ended."""
        if (guard := LIFTING.get(decision.guard or "")) is None:
            return False
        if guard.name in SHARED:
            return not self._coordinator.objection(decision, take=False)
        target = self._plugins.policy(decision.ladder).target(situation, decision)
        return not guard.objects(self._contexts.build(situation, decision, target))

    def record_delivery(self, decision: Decision, delivery: Delivery, now: float) -> None:
        if delivery.status == DecisionStatus.ACTING:  # left open for the next daemon
            return
        incident = self._ledger.incident(decision.incident_id)
        decision.screen = delivery.screen
        if delivery.status == DecisionStatus.HELD:
            self._withdraw(incident, decision, delivery.result, now)
        elif delivery.status == DecisionStatus.REFUSED:
            decision.acted_at = None
            self._object(incident, decision, UNSAFE_SCREEN, delivery.result, now)
        else:
            self._recorder.set_status(decision, delivery.status, delivery.result)
            if _needs_follow_up(incident, decision):
                self._recorder.escalate(incident, f"{decision.action} {delivery.status}", now)
        if incident.closed_at is not None:
            self._recorder.expire(incident, FAULT_PASSED)
            self._recorder.credit(incident)

    def _withdraw(self, incident: Incident, decision: Decision, why: str, now: float) -> None:
        """An intent that was not sent spends no budget, and has to pass every guard again."""
        decision.acted_at = None
        if decision.action == Action.RESUME:  # no ladder would try it again
            self._recorder.set_status(decision, DecisionStatus.REFUSED, why)
            self._recorder.escalate(incident, f"no resume, because {why}", now)
        elif LADDERS[decision.ladder].is_ordered:
            self._recorder.set_status(decision, DecisionStatus.REFUSED, why)
        else:
            status = DecisionStatus.APPROVED if decision.answered_at else DecisionStatus.HELD
            self._recorder.set_status(decision, status, why)

    def _object(
        self, incident: Incident, decision: Decision, guard: Guard, reason: str, now: float
    ) -> None:
        status, is_first = guard.status, guard.name not in decision.guards
        is_overdue = self._is_deferred_too_long(decision, guard, now)
        if is_overdue or (status in PENDING and LADDERS[decision.ladder].is_ordered):
            status = DecisionStatus.REFUSED
        self._recorder.set_status(decision, status, reason, guard.name)
        if status == DecisionStatus.PROPOSED and is_first:
            self._recorder.notify(Notice.proposal(incident, decision))
        elif status not in PENDING and incident.kind != IncidentKind.REQUEST:  # its sender is told
            rationale = f"no {decision.action}, because {reason}"
            if guard.exhausts_remedies:
                self._consultant.consult_or_escalate(incident, rationale, now)
            else:
                self._recorder.escalate(incident, rationale, now)

    def _is_deferred_too_long(self, decision: Decision, guard: Guard, now: float) -> bool:
        if not guard.defers:
            self._deferred_since.pop(decision.id, None)
            return False
        if decision.id not in self._deferred_since:
            self._deferred_since = {
                key: entry
                for key, entry in self._deferred_since.items()
                if entry[0].status in (*PENDING, DecisionStatus.ACTING)
            } | {decision.id: (decision, now)}
        return now - self._deferred_since[decision.id][1] >= self._defer_s


def _needs_follow_up(incident: Incident, decision: Decision) -> bool:
    """Whether the decision leaves an agent stopped, and no person knows of it."""
    if LADDERS[decision.ladder].is_ordered:
        return False
    if decision.action == Action.RESUME:
        return decision.status != DecisionStatus.CONFIRMED
    return ACTIONS[decision.action].halts_agent or incident.kind == IncidentKind.OVERSPEND
