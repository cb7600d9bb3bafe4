"""Takes each incident's next step, from where it stands now. Sends no key and reads no clock."""

import logging
from collections.abc import Callable

from fleetward_core.commands import CommandKind
from fleetward_core.errors import FleetwardError
from fleetward_core.incidents import Assessment, Decision, Finding, Incident
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import (
    AT_REST,
    PENDING,
    Action,
    DecisionStatus,
    IncidentKind,
    Outcome,
    Verdict,
)
from fleetward_models.incidents import last_known_finding
from fleetward_supervisor.actuators.base import Delivery
from fleetward_supervisor.coordinator import Coordinator
from fleetward_supervisor.guards import LIFTING, SHARED, UNSAFE_SCREEN, Guard, objection, withheld
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.notifications.notices import Notice
from fleetward_supervisor.policy.consultation import OUT_OF_REMEDIES, Consultant
from fleetward_supervisor.policy.planner import Planner
from fleetward_supervisor.policy.remedy_stats import RemedyStats

_LONGEST_ACTION_S = 120

log = logging.getLogger(__name__)


class Decider:
    def __init__(
        self,
        ledger: Ledger,
        planner: Planner,
        remedy_stats: RemedyStats,
        consultant: Consultant,
        settings: Settings,
        tell: Callable[[Notice], None],
        coordinator: Coordinator,
    ) -> None:
        self._ledger = ledger
        self._planner = planner
        self._remedy_stats = remedy_stats
        self._consultant = consultant
        self._settings = settings
        self._tell = tell
        self._coordinator = coordinator
        self._deferred_since: dict[int, float] = {}  # by decision

    def advance(self, incident: Incident, seen: Assessment) -> None:
        last, finding = self._ledger.last_decision(incident), last_known_finding(incident, seen)
        status = last.status if last else None
        if status in (DecisionStatus.ACTING, DecisionStatus.REJECTED):
            return
        if incident.verdict == Verdict.WRONG or incident.acknowledged_at:
            self.expire(incident, "a person has taken it over")
        elif last and status == DecisionStatus.SENT:
            if finding and self._is_free_again(incident, finding, seen):
                self._take_next_step(incident, finding, seen)
            elif finding:
                self._remind(incident, last, seen.at)
        elif last and last.action == Action.CONSULT and status != DecisionStatus.EXPIRED:
            self._follow_consultation(incident, last, finding, seen)
        elif last and status == DecisionStatus.UNCONFIRMED and seen.activity in AT_REST:
            self._escalate(incident, f"{last.action} was not confirmed: {last.result}", seen.at)
        elif finding is None:
            self.expire(incident, "the trouble passed first")
        elif last and status in PENDING and self._planner.is_outdated(incident, last):
            self.expire(incident, "another step is called for now")
        elif last and status in PENDING:
            self.guard(incident, last, finding, seen)
        elif incident.held_at == seen.at:  # else it is back, but has not lasted long enough yet
            self._take_next_step(incident, finding, seen)

    def conclude(self, incident: Incident, seen: Assessment | None) -> None:
        """For an incident that has just closed."""
        self.expire(incident, "the trouble passed first")
        decisions = self._ledger.decisions(incident)
        self.credit(incident)
        last = decisions[-1] if decisions else None
        if incident.kind == IncidentKind.OVERSPEND and last and last.action == Action.ESCALATE:
            return  # it has stopped, and what to do about its limit is still a person's choice
        if seen and last and _is_failed_restart(last) and incident.outcome != Outcome.RESOLVED:
            self._escalate(incident, f"restart was not confirmed: {last.result}", seen.at)
        elif any(d.status == DecisionStatus.SENT or "approval" in d.guards for d in decisions):
            self._tell(Notice.ended(incident))
        elif seen and incident.outcome == Outcome.FINISHED and seen.activity in AT_REST:
            acts = [d.action for d in decisions if d.status == DecisionStatus.CONFIRMED]
            if acts[-1:] == [Action.INTERRUPT]:
                self._escalate(incident, "it answered the interrupt, then stopped working", seen.at)
            elif acts[-1:] == [Action.CONSULT]:
                why = "it stopped working while the supervisor agent had it"
                self._escalate(incident, why, seen.at)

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
            self._set(decision, delivery.status, delivery.result)
            if _is_for_a_person_to_undo(incident, decision):
                self._escalate(incident, f"{decision.action} {delivery.status}", now)
        if incident.closed_at is not None:
            self.expire(incident, "the trouble passed first")
            self.credit(incident)

    def _withdraw(self, incident: Incident, decision: Decision, why: str, now: float) -> None:
        """An intent that was not sent spends nothing, and has to pass every guard again."""
        decision.acted_at = None
        if decision.action == Action.RESUME:  # no ladder would try it again
            self._set(decision, DecisionStatus.REFUSED, why)
            self._escalate(incident, f"no resume, because {why}", now)
        else:
            status = DecisionStatus.APPROVED if decision.answered_at else DecisionStatus.HELD
            self._set(decision, status, why)

    def answer(self, incident: Incident, approved: bool, now: float) -> None:
        """An approval is only noted here. The next tick checks that the trouble is still there."""
        last = self._ledger.last_decision(incident)
        if last is None or last.status not in ((DecisionStatus.PROPOSED,) if approved else PENDING):
            why = f"its last decision is {last.action} ({last.status})" if last else "it has none"
            raise FleetwardError(f"incident {incident.id} has no proposal waiting: {why}")
        last.answered_at = now
        self._set(last, DecisionStatus.APPROVED if approved else DecisionStatus.REJECTED)
        self._remedy_stats.learn(last)

    def resume(self, instance: str, now: float) -> bool:
        """A person's word that an instance may go on. False unless a handler has paused it."""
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
        step = self._planner.draft(incident, Action.RESUME, last.trigger, "a person asked", now)
        step.status, step.command = DecisionStatus.ACTING, CommandKind.RESUME
        step.answered_at = step.acted_at = now
        if guard := withheld(self._planner.consent(incident, step, None)):
            raise FleetwardError(f"{instance} stays paused by its handler, because {guard.reason}")
        self._ledger.note_decision(step)
        return True

    def call_person(self, incident: Incident, why: str, now: float) -> None:
        last = self._ledger.last_decision(incident)
        if incident.closed_at is not None:
            raise FleetwardError(f"incident {incident.id} is over: {incident.outcome}")
        if last and last.status in (DecisionStatus.SENT, DecisionStatus.PROPOSED):
            raise FleetwardError(f"a person has been called already for incident {incident.id}")
        self.expire(incident, "a person was called")
        self._escalate(incident, why, now)

    def _take_next_step(self, incident: Incident, finding: Finding, seen: Assessment) -> None:
        if self._planner.next_action(incident) != Action.ESCALATE:
            self.guard(incident, self._planner.draft_step(incident, finding, seen), finding, seen)
        elif seen.at >= self._planner.ready_at(incident):
            has_tried = any(decision.acted_at for decision in self._ledger.decisions(incident))
            why = "every remedy was tried" if has_tried else "there is no remedy left to try"
            is_question = incident.kind == IncidentKind.NEEDS_INPUT
            self._hand_on(incident, "only a person may answer" if is_question else why, seen.at)

    def _hand_on(self, incident: Incident, rationale: str, now: float) -> None:
        if consultation := self._consultant.draft(incident, rationale, now):
            self._ledger.note_decision(consultation)
        else:
            self._escalate(incident, rationale, now)

    def _follow_consultation(
        self, incident: Incident, last: Decision, finding: Finding | None, seen: Assessment
    ) -> None:
        if finding is None:
            self.expire(incident, "the trouble passed first")
        elif why := self._consultant.why_give_up(last, seen.at):
            self.expire(incident, why)
            self._escalate(incident, f"{last.rationale}, and {why}", seen.at)
        elif last.status in PENDING:
            self.guard(incident, last, finding, seen)

    def _is_free_again(self, incident: Incident, finding: Finding, seen: Assessment) -> bool:
        """Whether all that stopped its last step was a pause, a mode or a cap that is now over."""
        steps = [d for d in self._ledger.decisions(incident) if d.action != Action.ESCALATE]
        guard = LIFTING.get(steps[-1].guard or "") if steps else None
        return self._planner.has_new_step(incident) or (
            guard is not None
            and self._planner.next_action(incident) != Action.ESCALATE
            and not guard.objects(self._planner.situation(incident, steps[-1], finding, seen))
            and not (guard.name in SHARED and self._coordinator.objection(steps[-1], take=False))
        )

    def guard(
        self, incident: Incident, decision: Decision, finding: Finding, seen: Assessment
    ) -> None:
        guard = objection(self._planner.situation(incident, decision, finding, seen))
        if guard := guard or SHARED.get(self._coordinator.objection(decision, take=True) or ""):
            self._object(incident, decision, guard, guard.reason, seen.at)
        else:
            self._planner.address(incident, decision, finding)
            decision.status, decision.guard = DecisionStatus.ACTING, None
            decision.acted_at = seen.at
            self._ledger.note_decision(decision)

    def _object(
        self, incident: Incident, decision: Decision, guard: Guard, reason: str, now: float
    ) -> None:
        status, is_first = guard.status, guard.name not in decision.guards
        if not guard.defers:
            self._deferred_since.pop(decision.id, None)
        elif now - self._deferred_since.setdefault(decision.id, now) >= self._settings.act.defer_s:
            status = DecisionStatus.REFUSED
        self._set(decision, status, reason, guard.name)
        if status == DecisionStatus.PROPOSED and is_first:
            self._tell(Notice.proposal(incident, decision))
        elif status not in PENDING and incident.kind != IncidentKind.REQUEST:  # its sender is told
            pass_on = self._hand_on if guard.name in OUT_OF_REMEDIES else self._escalate
            pass_on(incident, f"no {decision.action}, because {reason}", now)

    def _remind(self, incident: Incident, last: Decision, now: float) -> None:
        told = sum(d.action == Action.ESCALATE for d in self._ledger.decisions(incident))
        if now - last.created_at >= self._settings.notify.remind_s * 2 ** (told - 1):
            self._escalate(incident, "a reminder: it is still waiting", now)

    def credit(self, incident: Incident) -> None:
        """Records which of a closed incident's remedies worked."""
        for decision in self._remedy_stats.credit(incident, self._ledger.decisions(incident)):
            self._ledger.note_decision(decision)

    def expire(self, incident: Incident, why: str) -> None:
        last = self._ledger.last_decision(incident)
        if last and last.status in PENDING:
            self._set(last, DecisionStatus.EXPIRED, why)

    def _escalate(self, incident: Incident, rationale: str, now: float) -> None:
        decision = self._planner.draft(incident, Action.ESCALATE, incident.evidence, rationale, now)
        decision.status = DecisionStatus.SENT
        self._ledger.note_decision(decision)
        self._tell(Notice.escalation(incident, decision))

    def _set(
        self,
        decision: Decision,
        status: DecisionStatus,
        result: str | None = None,
        guard: str | None = None,
    ) -> None:
        if (status, guard, result) == (decision.status, decision.guard, decision.result):
            return  # a held decision is tried again at every tick
        decision.status, decision.guard, decision.result = status, guard, result
        decision.guards += [guard] if guard and guard not in decision.guards else []
        self._ledger.note_decision(decision)
        if status not in PENDING:
            self._deferred_since.pop(decision.id, None)
        # The rest come with a notice, which says more.
        if status == DecisionStatus.HELD or guard is None:
            told = f"{decision.action} {status}" + (f": {result}" if result else "")
            log.info("#%d %s %s", decision.incident_id, decision.instance, told)


def _is_for_a_person_to_undo(incident: Incident, decision: Decision) -> bool:
    if decision.action == Action.RESUME:
        return decision.status != DecisionStatus.CONFIRMED
    stops = decision.action in (Action.TERMINATE, Action.PAUSE)
    return stops or incident.kind == IncidentKind.OVERSPEND


def _is_failed_restart(decision: Decision) -> bool:
    return (decision.action, decision.status) == (Action.RESTART, DecisionStatus.UNCONFIRMED)
