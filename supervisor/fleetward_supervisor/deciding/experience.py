"""How each remedy has fared, and which have earned the right to go ahead without approval."""

from collections import Counter
from collections.abc import Iterable

from fleetward_core.incidents import Decision, Incident
from fleetward_core.vocabulary import Action, DecisionStatus, Outcome

_PROVEN_AFTER = 5  # approvals that worked, with no rejection since
_PROVEN_RATE = 0.8

_Remedy = tuple[str, str | None, Action]  # ladder, client and action


class Experience:
    def __init__(self, past: Iterable[Decision]) -> None:
        self._tried, self._worked = Counter[_Remedy](), Counter[_Remedy]()
        self._approved, self._approved_and_worked = Counter[_Remedy](), Counter[_Remedy]()
        for decision in past:
            self.learn(decision)

    def learn(self, decision: Decision) -> None:
        """From a decision that was rejected, or whose outcome is known."""
        remedy = _remedy(decision)
        if decision.status == DecisionStatus.REJECTED:
            self._approved[remedy] = self._approved_and_worked[remedy] = 0
        elif decision.worked is not None:
            self._tried[remedy] += 1
            self._worked[remedy] += decision.worked
            if decision.answered_at is not None or self.is_proven(decision):
                self._approved[remedy] += 1
                self._approved_and_worked[remedy] += decision.worked

    def credit(self, incident: Incident, decisions: list[Decision]) -> list[Decision]:
        """The last remedy worked if new work followed it with no person's help.

        Returns the decisions that it changed.
        """
        acts = [decision for decision in decisions if decision.acted_at is not None]
        helped = bool(acts) and any(
            d.action == Action.ESCALATE and d.id > acts[-1].id for d in decisions
        )
        judged = [a for a in acts if a.worked is None and a.status != DecisionStatus.ACTING]
        for act in judged:
            act.worked = incident.outcome == Outcome.RESOLVED and not helped and act is acts[-1]
            self.learn(act)
        return judged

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
        rivals = [remedy for remedy in self._tried if remedy[:2] == own[:2]]
        if not rivals:
            return None
        best = max(rivals, key=lambda remedy: self._rate(remedy, 0.5))
        parts = [f"best so far: {self._record(best)}"]
        if own != best and own in rivals:
            parts.append(self._record(own))
        if self.is_proven(decision):
            parts.append("it is proven, so act.trust_proven = true lets it go ahead unasked")
        return "; ".join(parts)

    def _rate(self, remedy: _Remedy, prior: float) -> float:
        return (self._worked[remedy] + 2 * prior) / (self._tried[remedy] + 2)

    def _record(self, remedy: _Remedy) -> str:
        return f"{remedy[2]} worked {self._worked[remedy]} of {self._tried[remedy]} times"


def _remedy(decision: Decision) -> _Remedy:
    return decision.ladder, decision.client, decision.action
