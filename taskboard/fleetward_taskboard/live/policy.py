"""Takes a task incident's steps from the board, and puts them before the same guards."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fleetward_core.commands import CommandKind
from fleetward_core.incidents import Assessment, Decision, Finding, Incident
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import TASK_KINDS, Action, DecisionStatus, IncidentKind, Verdict
from fleetward_supervisor.actuators.base import Actuator, Capabilities, Delivery
from fleetward_supervisor.guards import GuardContext
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.overrides import Overrides
from fleetward_supervisor.policy.planner import Planner
from fleetward_supervisor.policy.remedy_stats import RemedyStats
from fleetward_taskboard.live.board import LiveBoard
from fleetward_taskboard.live.conditions import BoardRemedy

# A step on the file or the project needs no pane.
_AT_HAND = Capabilities(
    has_pane=True, safe_now=frozenset(Action), can_resume=True, can_be_helped=True
)
# When these come back soon, the ladder goes on from where it was.
_RELAPSING = (
    IncidentKind.TASK_STALLED,
    IncidentKind.TASK_IDLE_AGENT,
    IncidentKind.TASK_RUNNER_GONE,
)
_FEATURES = "^(instance|role|waits_on|beat_s|beat_awaited_since)$"


class BoardPlanner(Planner):
    def __init__(
        self,
        ledger: Ledger,
        settings: Settings,
        actuator: Actuator,
        overrides: Overrides,
        remedy_stats: RemedyStats,
        board: LiveBoard,
    ) -> None:
        super().__init__(ledger, settings, actuator, overrides, remedy_stats)
        self._board = board

    def with_tasks(
        self, assessments: list[Assessment], scored: pl.DataFrame, was_blind: bool
    ) -> list[Assessment]:
        if not self._board.task_store.is_in_use:
            return assessments
        features = scored.select(_FEATURES).rows_by_key("instance", named=True, unique=True)
        incidents = [each for each in self._ledger.open_incidents() if each.kind in TASK_KINDS]
        return self._board.assess(
            assessments, features, self._overrides, incidents, self._sidelined(incidents), was_blind
        )

    def carry_out(self, decision: Decision) -> Delivery:
        incident = self._ledger.incident(decision.incident_id)
        case = self._board.due.get((incident.instance, incident.kind))
        if case is None or (step := self._step_of(incident, decision)) is None:
            return Delivery(DecisionStatus.REFUSED, "the board has changed")
        return self._board.remedies.carry_out(case, step, decision, self._board.workers)

    def next_action(self, incident: Incident) -> Action:
        if incident.kind not in TASK_KINDS:
            return super().next_action(incident)
        step = self._next_step(incident)
        return step.action if step else Action.ESCALATE

    def draft_step(self, incident: Incident, finding: Finding, seen: Assessment) -> Decision:
        step = self._next_step(incident)
        if step is None:
            return super().draft_step(incident, finding, seen)
        decision = self.draft(incident, step.action, finding.evidence, step.words, seen.at)
        decision.instance, decision.message = step.agent or incident.instance, step.message
        decision.confidence = self._remedy_stats.confidence(decision, finding.confidence)
        decision.advice = "; ".join(filter(None, (step.words, self._remedy_stats.advice(decision))))
        return decision

    def is_outdated(self, incident: Incident, decision: Decision) -> bool:
        if incident.kind not in TASK_KINDS:
            return super().is_outdated(incident, decision)
        step = self._next_step(incident)
        return (
            step is None
            or not _is_for(step, decision, incident)
            or step.words != decision.rationale
        )

    def has_new_step(self, incident: Incident) -> bool:
        """Such as an agent that has come free, for a task that nobody could take."""
        step, earlier = self._next_step(incident), self._ledger.decisions(incident)
        tried = (each for each in earlier if each.status != DecisionStatus.EXPIRED)
        return step is not None and not any(_is_for(step, each, incident) for each in tried)

    def situation(
        self, incident: Incident, decision: Decision, finding: Finding, seen: Assessment
    ) -> GuardContext:
        situation = super().situation(incident, decision, finding, seen)
        if incident.kind not in TASK_KINDS:
            return situation
        if (worker := self._board.workers.get(decision.instance)) and worker.seen:
            action = self._delivered_as(incident, decision)
            return replace(situation, action=action, unbound=worker.seen.unbound)
        own_cap = self._limits.model_copy(update={"helpers": self._board.limits.max_agents})
        return replace(situation, capabilities=_AT_HAND, limits=own_cap, helpers=0)

    def _command(
        self, incident: Incident, decision: Decision, finding: Finding
    ) -> CommandKind | None:
        if incident.kind not in TASK_KINDS:
            return super()._command(incident, decision, finding)
        worker = self._board.workers.get(decision.instance)
        return (
            worker.capabilities.command_for(self._delivered_as(incident, decision))
            if worker
            else None
        )

    def _delivered_as(self, incident: Incident, decision: Decision) -> Action:
        step = self._step_of(incident, decision)
        return (step.delivered_as if step else None) or decision.action

    def _step_of(self, incident: Incident, decision: Decision) -> BoardRemedy | None:
        case = self._board.due.get((incident.instance, incident.kind))
        return next(
            (s for s in (case.steps if case else ()) if _is_for(s, decision, incident)), None
        )

    def _taken(self, incident: Incident) -> list[Decision]:
        acts = super()._taken(incident)
        if incident.kind in TASK_KINDS and incident.kind not in _RELAPSING:
            return [act for act in acts if act.incident_id == incident.id]
        return acts

    def _next_step(self, incident: Incident) -> BoardRemedy | None:
        case = self._board.due.get((incident.instance, incident.kind))
        if case is None:
            return None
        taken = Counter((act.action, act.instance) for act in self._taken(incident))
        for step in case.steps:
            key = (step.action, step.agent or incident.instance)
            if not taken[key]:
                return step
            taken[key] -= 1
        return None

    def _sidelined(self, incidents: Sequence[Incident]) -> set[str]:
        """The ready tasks that a person has been told of, or has said no to."""
        left = (DecisionStatus.REJECTED, DecisionStatus.SENT)
        return {
            incident.instance
            for incident in incidents
            if incident.kind == IncidentKind.TASK_UNASSIGNED
            if incident.acknowledged_at
            or incident.verdict == Verdict.WRONG
            or ((last := self._ledger.last_decision(incident)) and last.status in left)
        }


def _is_for(step: BoardRemedy, decision: Decision, incident: Incident) -> bool:
    return (step.action, step.agent or incident.instance) == (decision.action, decision.instance)
