"""Moves each fault's incident on by one step per tick: propose, wait, remind or escalate."""

from fleetward_core.incident_kinds import LADDERS
from fleetward_core.incidents import Assessment, Decision, Finding, Incident
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import PENDING, Action, DecisionStatus, IncidentKind, Outcome
from fleetward_supervisor.admission import Admission
from fleetward_supervisor.guards import APPROVAL
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.notifications.notices import Notice
from fleetward_supervisor.plugins import Plugins
from fleetward_supervisor.policy.base import Situation
from fleetward_supervisor.policy.consultation import Consultant
from fleetward_supervisor.policy.pacing import Pacing, ladder_of
from fleetward_supervisor.policy.remedy_stats import RemedyStats
from fleetward_supervisor.recorder import FAULT_PASSED, TAKEN_OVER, DecisionRecorder

_LONGEST_ACTION_S = 120


class Decider:
    """Decides when an incident gets a step, and asks its policy which. It sends nothing."""

    def __init__(
        self,
        ledger: Ledger,
        recorder: DecisionRecorder,
        plugins: Plugins,
        admission: Admission,
        consultant: Consultant,
        pacing: Pacing,
        remedy_stats: RemedyStats,
        settings: Settings,
    ) -> None:
        self._ledger = ledger
        self._recorder = recorder
        self._plugins = plugins
        self._admission = admission
        self._consultant = consultant
        self._pacing = pacing
        self._remedy_stats = remedy_stats
        self._remind_s = settings.notify.remind_s

    def advance(self, situation: Situation) -> None:
        incident, finding, now = situation.incident, situation.finding, situation.at
        last = self._ledger.last_decision(incident)
        status = last.status if last else None
        if status in (DecisionStatus.ACTING, DecisionStatus.REJECTED):
            return
        if incident.is_taken_over:
            self._recorder.expire(incident, TAKEN_OVER)
        elif last and status == DecisionStatus.SENT:
            if finding and self._can_act_again(situation):
                self._take_next_step(situation, finding)
            elif finding:
                self._remind(incident, last, now)
        elif last and last.action == Action.CONSULT and status != DecisionStatus.EXPIRED:
            self._follow_consultation(situation, last)
        elif last and status == DecisionStatus.UNCONFIRMED and situation.is_at_rest:
            why = f"{last.action} was not confirmed: {last.result}"
            self._recorder.escalate(incident, why, now)
        elif finding is None:
            self._recorder.expire(incident, FAULT_PASSED)
        elif last and status in PENDING:
            self._admission.judge_again(situation, last)
        elif incident.held_at == now:  # otherwise the fault is back, but has not lasted long enough
            self._take_next_step(situation, finding)

    def conclude(self, situation: Situation, is_gone: bool) -> None:
        """Wraps up an incident that has just closed. `is_gone` means that its subject vanished."""
        incident, now = situation.incident, situation.at
        self._recorder.expire(incident, FAULT_PASSED)
        self._recorder.credit(incident)
        decisions = self._ledger.decisions(incident)
        last = decisions[-1] if decisions else None
        if incident.kind == IncidentKind.OVERSPEND and last and last.action == Action.ESCALATE:
            return  # the agent has stopped, and a person still has to decide about its limit
        is_unresolved = incident.outcome != Outcome.RESOLVED and not is_gone
        if is_unresolved and last and _is_failed_restart(last):
            self._recorder.escalate(incident, f"restart was not confirmed: {last.result}", now)
        elif any(d.status == DecisionStatus.SENT or APPROVAL.name in d.guards for d in decisions):
            self._recorder.notify(Notice.ended(incident))
        elif incident.outcome == Outcome.FINISHED and situation.is_at_rest:
            if incident.parent_run:
                return  # its parent has the job back
            actions = [d.action for d in decisions if d.status == DecisionStatus.CONFIRMED]
            if actions[-1:] == [Action.INTERRUPT]:
                why = "it answered the interrupt, then stopped working"
                self._recorder.escalate(incident, why, now)
            elif actions[-1:] == [Action.CONSULT]:
                why = "it stopped working while the supervisor agent had it"
                self._recorder.escalate(incident, why, now)

    def is_unsettled(self, incident: Incident, assessment: Assessment) -> bool:
        """Whether the agent may be at its prompt only because we interrupted it."""
        return any(
            decision.status == DecisionStatus.ACTING
            or (
                decision.status == DecisionStatus.UNCONFIRMED
                and assessment.activity_since < (decision.acted_at or 0) + _LONGEST_ACTION_S
            )
            for decision in self._ledger.decisions(incident)
        )

    def _take_next_step(self, situation: Situation, finding: Finding) -> None:
        incident, now, ladder = situation.incident, situation.at, ladder_of(situation.incident)
        if proposal := self._plugins.policy(ladder).propose(situation):
            decision = self._recorder.draft(incident, proposal, now)
            decision.trigger = finding.evidence
            decision.confidence = self._remedy_stats.confidence(decision, finding.confidence)
            advice = (proposal.summary, self._remedy_stats.advice(decision))
            decision.advice = "; ".join(filter(None, advice)) or None
            self._admission.judge(situation, decision)
        elif now >= self._pacing.due_at(incident, ladder):
            self._consultant.consult_or_escalate(incident, self._why_no_step(incident), now)

    def _why_no_step(self, incident: Incident) -> str:
        if why := LADDERS[ladder_of(incident)].why_escalated:
            return why
        has_tried = any(decision.acted_at for decision in self._ledger.decisions(incident))
        return "every remedy was tried" if has_tried else "there is no remedy left to try"

    def _follow_consultation(self, situation: Situation, last: Decision) -> None:
        incident, now = situation.incident, situation.at
        if situation.finding is None:
            self._recorder.expire(incident, FAULT_PASSED)
        elif why := self._consultant.why_give_up(last, now):
            self._recorder.expire(incident, why)
            self._recorder.escalate(incident, f"{last.rationale}, and {why}", now)
        elif last.status in PENDING:
            self._admission.judge(situation, last)

    def _can_act_again(self, situation: Situation) -> bool:
        """Whether an escalated incident has a new step, or one that a guard no longer stops."""
        policy = self._plugins.policy(ladder_of(situation.incident))
        decisions = self._ledger.decisions(situation.incident)
        steps = [decision for decision in decisions if decision.action != Action.ESCALATE]
        return policy.has_new_step(situation) or (
            bool(steps and steps[-1].guard)
            and policy.propose(situation) is not None
            and self._admission.has_lifted(situation, steps[-1])
        )

    def _remind(self, incident: Incident, last: Decision, now: float) -> None:
        escalations = sum(d.action == Action.ESCALATE for d in self._ledger.decisions(incident))
        if now - last.created_at >= self._remind_s * 2 ** (escalations - 1):
            self._recorder.escalate(incident, "a reminder: it is still waiting", now)


def _is_failed_restart(decision: Decision) -> bool:
    return (decision.action, decision.status) == (Action.RESTART, DecisionStatus.UNCONFIRMED)
