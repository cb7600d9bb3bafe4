"""The task board's policy: proposes the next remedy of a board condition that is due."""

from collections import Counter

from fleetward_core.incident_kinds import REPLACE
from fleetward_core.incidents import Decision, Incident
from fleetward_core.vocabulary import DecisionStatus
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.policy.base import SUPERSEDED, Proposal, Situation, Target
from fleetward_supervisor.policy.pacing import Pacing
from fleetward_taskboard.live.board import LiveBoard
from fleetward_taskboard.live.conditions import BoardRemedy


class BoardPolicy:
    """Unlike a ladder's steps, the board's remedies are worked out again at every tick."""

    def __init__(self, board: LiveBoard, ledger: Ledger, pacing: Pacing) -> None:
        self._board = board
        self._ledger = ledger
        self._pacing = pacing

    def propose(self, situation: Situation) -> Proposal | None:
        if (remedy := self._next_remedy(situation.incident)) is None:
            return None
        return Proposal(
            action=remedy.action,
            instance=remedy.agent or situation.incident.instance,
            rationale=remedy.description,
            message=remedy.message,
            summary=remedy.description,
        )

    def why_outdated(self, situation: Situation, decision: Decision) -> str | None:
        remedy = self._next_remedy(situation.incident)
        is_same = remedy is not None and remedy.matches(decision, situation.incident)
        return (
            None if remedy and is_same and remedy.description == decision.rationale else SUPERSEDED
        )

    def has_new_step(self, situation: Situation) -> bool:
        """For example, an agent has come free for a task that nobody could take."""
        incident = situation.incident
        remedy, earlier = self._next_remedy(incident), self._ledger.decisions(incident)
        tried = (each for each in earlier if each.status != DecisionStatus.EXPIRED)
        return remedy is not None and not any(remedy.matches(each, incident) for each in tried)

    def target(self, situation: Situation, decision: Decision) -> Target | None:
        worker = self._board.workers.get(decision.instance)
        if worker is None or worker.assessment is None:  # it acts on the file or the project
            return None
        if decision.ladder == REPLACE and worker.has_stopped:  # only a new agent is started
            return None
        condition = self._board.condition_of(situation.incident)
        remedy = condition.remedy_for(decision, situation.incident) if condition else None
        action = (remedy.delivered_as if remedy else None) or decision.action
        capabilities = self._board.instance_actuator.capabilities(worker.name)
        return Target(
            action=action,
            capabilities=capabilities,
            command=capabilities.command_for(action),
            unbound=worker.assessment.unbound,
        )

    def _next_remedy(self, incident: Incident) -> BoardRemedy | None:
        if (condition := self._board.condition_of(incident)) is None:
            return None
        steps = self._pacing.steps_taken(incident, incident.kind)
        taken = Counter((step.action, step.instance) for step in steps)
        for remedy in condition.steps:
            key = (remedy.action, remedy.agent or incident.instance)
            if not taken[key]:
                return remedy
            taken[key] -= 1
        return None
