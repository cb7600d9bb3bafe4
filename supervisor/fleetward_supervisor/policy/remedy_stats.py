"""Counts how often each remedy has worked, and which are proven enough to skip approval."""

from collections import Counter
from dataclasses import replace

from fleetward_core.incidents import Decision, Incident
from fleetward_core.vocabulary import Action, DecisionStatus, IncidentKind, Outcome, Verdict
from fleetward_store.journal import RemedyHistory

_PROVEN_AFTER = 5  # approvals that worked, with no rejection since
_PROVEN_RATE = 0.8

_Remedy = tuple[str, str | None, Action]  # ladder, client and action


class RemedyStats:
    """Success rates by remedy. A remedy is an action on one ladder, for one client."""

    def __init__(self, past: RemedyHistory) -> None:
        self._reached_at, self._first_work_at = past.reached_at, past.first_work_at
        self._counted = {decision.id: decision for decision in past.decisions}
        self._false_alarms = set(past.false_alarms)
        self._recount()

    def learn(self, decision: Decision) -> None:
        """Counts a decision, once, if it was rejected or its outcome is known."""
        is_countable = decision.status == DecisionStatus.REJECTED or decision.worked is not None
        if is_countable and decision.id not in self._counted:
            self._counted[decision.id] = replace(decision, screen=None)
            self._count(decision)

    def credit(self, incident: Incident, decisions: list[Decision]) -> list[Decision]:
        """Judges a closed incident's remedies, and returns the decisions that it changed.

        A false alarm's remedies are judged too, but count only if that verdict is withdrawn.
        """
        if (incident.verdict == Verdict.WRONG) != (incident.id in self._false_alarms):
            self._false_alarms ^= {incident.id}
            self._recount()
        acts = [decision for decision in decisions if decision.acted_at is not None]
        judged = [act for act in acts if act.worked is None]
        is_under_way = any(act.status == DecisionStatus.ACTING for act in acts)
        # How a dismissed incident ended is not recorded.
        if not judged or is_under_way or incident.outcome == Outcome.DISMISSED:
            return []
        effective = self._effective_remedy(incident, decisions)
        for act in judged:
            act.worked = act is effective
            self.learn(act)
        return judged

    def _effective_remedy(self, incident: Incident, decisions: list[Decision]) -> Decision | None:
        """Returns the last remedy before the new work, if confirmed and no person took over."""
        if incident.outcome != Outcome.RESOLVED or incident.acknowledged_at:
            return None
        work_at = self._first_work_at(incident)
        for decision in reversed(decisions):
            if decision.action == Action.ESCALATE:
                if decision.created_at < work_at:
                    return None
            elif decision.acted_at is not None:
                # Only a restart gets work from a dead agent, and it may be confirmed much later.
                is_dead = incident.kind == IncidentKind.CRASHED
                if (decision.acted_at if is_dead else self._reached_at(decision)) < work_at:
                    return decision if decision.status == DecisionStatus.CONFIRMED else None
        return None

    def _recount(self) -> None:
        self._tried, self._worked = Counter[_Remedy](), Counter[_Remedy]()
        self._approved, self._approved_and_worked = Counter[_Remedy](), Counter[_Remedy]()
        for decision in self._counted.values():
            self._count(decision)

    def _count(self, decision: Decision) -> None:
        remedy = _remedy(decision)
        if decision.status == DecisionStatus.REJECTED:
            self._approved[remedy] = self._approved_and_worked[remedy] = 0
        elif decision.worked is not None and decision.incident_id not in self._false_alarms:
            self._tried[remedy] += 1
            self._worked[remedy] += decision.worked
            if decision.answered_at is not None or self.is_proven(decision):
                self._approved[remedy] += 1
                self._approved_and_worked[remedy] += decision.worked

    def confidence(self, decision: Decision, prior: float) -> float:
        """The success rate, drawn towards the detector's own confidence while there are few."""
        return round(self._rate(_remedy(decision), prior), 2)

    def is_proven(self, decision: Decision) -> bool:
        worked, approved = (
            self._approved_and_worked[_remedy(decision)],
            self._approved[_remedy(decision)],
        )
        return worked >= _PROVEN_AFTER and worked >= _PROVEN_RATE * approved

    def advice(self, decision: Decision) -> str | None:
        own = _remedy(decision)
        alternatives = [remedy for remedy in self._tried if remedy[:2] == own[:2]]
        if not alternatives:
            return None
        best = max(alternatives, key=lambda remedy: self._rate(remedy, 0.5))
        parts = [f"best so far: {self._describe(best)}"]
        if own != best and own in alternatives:
            parts.append(self._describe(own))
        if self.is_proven(decision):
            parts.append("it is proven, so act.trust_proven = true lets it go ahead unasked")
        return "; ".join(parts)

    def _rate(self, remedy: _Remedy, prior: float) -> float:
        return (self._worked[remedy] + 2 * prior) / (self._tried[remedy] + 2)

    def _describe(self, remedy: _Remedy) -> str:
        return f"{remedy[2]} worked {self._worked[remedy]} of {self._tried[remedy]} times"


def _remedy(decision: Decision) -> _Remedy:
    return decision.ladder, decision.client, decision.action
