"""Gathers the facts that the guards judge a decision by, whichever policy proposed it."""

from dataclasses import replace
from itertools import takewhile

from fleetward_core.commands import CommandKind
from fleetward_core.incident_kinds import KINDS, LADDERS, OPERATOR, OpenedBy
from fleetward_core.incidents import Decision, Incident
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import (
    FULL_CONTEXT,
    MID_TURN,
    SUPERVISOR_AGENT,
    Action,
    DecisionStatus,
    IncidentKind,
    Mode,
)
from fleetward_models.detectors import LEARNED
from fleetward_models.recovery import UNVERIFIED
from fleetward_supervisor.actuators.base import InstanceActuator, helper_name
from fleetward_supervisor.coordinator import HELPER_LIFE_S
from fleetward_supervisor.guards import RESTART_STORM_S, STAGGER_S, Consent, GuardContext
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.overrides import Overrides
from fleetward_supervisor.policy.base import Situation, Target
from fleetward_supervisor.policy.pacing import Pacing, reset_time
from fleetward_supervisor.policy.remedy_stats import RemedyStats

_HOUR_S = 3600
_LEARNED = {detector.__name__ for detector in LEARNED}


class GuardContextBuilder:
    """Reads the ledger, the overrides and the actuator's capabilities, and changes none of them."""

    def __init__(
        self,
        ledger: Ledger,
        settings: Settings,
        actuator: InstanceActuator,
        overrides: Overrides,
        pacing: Pacing,
        remedy_stats: RemedyStats,
    ) -> None:
        self._ledger = ledger
        self._limits = settings.act
        self._tick_s = settings.tick_s
        self._actuator = actuator
        self._overrides = overrides
        self._pacing = pacing
        self._remedy_stats = remedy_stats

    def consent(self, incident: Incident, decision: Decision, receiver: str | None) -> Consent:
        """`receiver` is the peer that work would be moved to. Any thread may call this."""
        # A decision can affect the incident's instance, its lead and a peer. The strictest of
        # their modes applies.
        affected = {incident.instance, decision.instance, receiver or decision.instance}
        modes = [
            self._overrides.mode(name, incident.kind, self._actuator.capabilities(name).mode)
            for name in affected
        ]
        mode = min(modes, key=list(Mode).index)
        if (
            mode == Mode.APPROVE
            and self._limits.trust_proven
            and self._remedy_stats.is_proven(decision)
        ):
            mode = Mode.AUTO
        return Consent(
            mode=mode,
            paused=any(map(self._overrides.is_paused, affected)),
            approved=decision.answered_at is not None or decision.action == Action.CONSULT,
        )

    def build(
        self, situation: Situation, decision: Decision, target: Target | None
    ) -> GuardContext:
        incident, now = situation.incident, situation.at
        recent = self._ledger.acts_since(now - max(_HOUR_S, self._limits.cool_down_s))
        own = [act for act in recent if act.instance == decision.instance]
        is_early = now < self._pacing.due_at(incident, decision.ladder)
        receiver = target.peer if target and target.command == CommandKind.REASSIGN else None
        if target and decision.instance == SUPERVISOR_AGENT:
            # A copy of the supervisor agent would have its tools but not its limits.
            target = replace(target, capabilities=replace(target.capabilities, can_be_helped=False))
        return GuardContext(
            limits=self._limits,
            action=decision.action,
            target=target,
            consent=self.consent(incident, decision, receiver),
            unverified=_is_unverified(situation, decision),
            only_learned=_is_only_learned(incident),
            outage=situation.outage,
            awaits_person=self._awaits_person(decision, now),
            parked=LADDERS[decision.ladder].waits_for_provider
            and (is_early or _is_provider_unready(situation, own)),
            # A consultation does nothing to the instance that has the incident.
            cooling=decision.action != Action.CONSULT
            and (is_early or self._is_in_cool_down(decision, own, now)),
            crowded=_is_staggered(decision)
            and any(_is_staggered(act) and _is_within(act, now, STAGGER_S) for act in recent),
            over_budget=self._is_over_budget(incident, decision) and not _gives_up(target),
            recent_restarts=sum(
                act.action == Action.RESTART and _is_within(act, now, RESTART_STORM_S)
                for act in own
            ),
            helpers=(target.capabilities.helpers_at_work if target else 0)
            + sum(self._is_unseen_helper(act, now) for act in recent),
            acts_this_hour=sum(
                _is_within(act, now, _HOUR_S)
                for act in recent
                if not (act.worked and act.action == LADDERS[act.ladder].routine_step)
                and act.ladder != OPERATOR
            ),
            by_operator=decision.ladder == OPERATOR,
        )

    def _is_over_budget(self, incident: Incident, decision: Decision) -> bool:
        spent = self._ledger.acts_since_healthy(incident, self._limits.refill_s)
        if decision.ladder == IncidentKind.REQUEST:
            # The supervisor agent is consulted when the budget is gone, so it gets one of its own.
            spent = list(takewhile(lambda act: act.action != Action.CONSULT, reversed(spent)))
        return _spends_budget(decision) and sum(map(_spends_budget, spent)) >= self._limits.budget

    def _is_in_cool_down(self, decision: Decision, own: list[Decision], now: float) -> bool:
        cool_down_s = self._limits.cool_down_s if LADDERS[decision.ladder].cools_down else 0
        return any(
            _is_within(act, now, cool_down_s) and _subagent_of(act) == _subagent_of(decision)
            for act in own
        )

    def _is_unseen_helper(self, act: Decision, now: float) -> bool:
        """Whether it started a helper that has no pane yet, or one that only a handler can see."""
        if act.action != Action.SPAWN_HELPER:
            return False
        if act.command is not None:
            return act.status == DecisionStatus.ACTING or _is_within(act, now, HELPER_LIFE_S)
        return (
            act.status == DecisionStatus.ACTING
            and not self._actuator.capabilities(helper_name(act)).has_pane
        )

    def _awaits_person(self, decision: Decision, now: float) -> bool:
        return any(
            (incident.instance, incident.kind) == (decision.instance, IncidentKind.NEEDS_INPUT)
            # A full context needs a person only once its own remedy has failed.
            and (incident.id, FULL_CONTEXT) != (decision.incident_id, decision.ladder)
            and now - incident.held_at <= 2 * self._tick_s
            for incident in self._ledger.open_incidents()
        )


def _gives_up(target: Target | None) -> bool:
    """Ending the agent of `exec` is what follows a spent budget."""
    return bool(target and target.capabilities.has_process and target.action == Action.TERMINATE)


def _is_unverified(situation: Situation, decision: Decision) -> bool:
    if situation.assessment and situation.assessment.catching_up:
        return True
    # A person who has approved need not wait for the fault to be detected again.
    is_in_doubt = situation.finding is not None and situation.finding.detector == UNVERIFIED
    return is_in_doubt and decision.answered_at is None


def _is_only_learned(incident: Incident) -> bool:
    is_detected = KINDS[incident.kind].opened_by == OpenedBy.DETECTOR
    return is_detected and _LEARNED.issuperset(incident.detectors)


def _is_provider_unready(situation: Situation, own: list[Decision]) -> bool:
    """Whether the client is still retrying by itself, or its notice names a later reset time."""
    assessment, finding = situation.assessment, situation.finding
    if assessment is None or finding is None:
        return False
    # `activity_since` alone would move forward with the window of events.
    last_act_at = max([situation.incident.detected_at, *(act.acted_at or 0 for act in own)])
    reset_at = reset_time(finding.subject or "", min(assessment.activity_since, last_act_at))
    return situation.at < (reset_at or 0) or assessment.activity in MID_TURN


def _subagent_of(decision: Decision) -> str | None:
    """The sub-agent that a decision acts on. Each has a cool-down of its own."""
    return decision.run if decision.parent_run and decision.action != Action.TELL_PARENT else None


def _spends_budget(decision: Decision) -> bool:
    return LADDERS[decision.ladder].spends_budget


def _is_staggered(decision: Decision) -> bool:
    return LADDERS[decision.ladder].is_staggered


def _is_within(act: Decision, now: float, seconds: float) -> bool:
    return now - (act.acted_at or 0) < seconds
