"""Where an incident stands on its ladder, and the facts that the guards judge its next step by."""

import math
from dataclasses import replace
from itertools import takewhile

from fleetward_core.commands import CommandKind
from fleetward_core.incidents import Assessment, Decision, Finding, Incident
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import (
    LOST_TURN,
    MID_TURN,
    SUPERVISOR_AGENT,
    Action,
    DecisionStatus,
    IncidentKind,
    Mode,
)
from fleetward_models.detectors import LEARNED
from fleetward_models.incidents import UNVERIFIED
from fleetward_supervisor.actuators.base import Actuator, helper_name
from fleetward_supervisor.guards import RESTART_STORM_S, STAGGER_S, Consent, GuardContext
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.overrides import Overrides
from fleetward_supervisor.policy import ladders
from fleetward_supervisor.policy.messages import message_for
from fleetward_supervisor.policy.remedy_stats import RemedyStats

_RELAPSE_S = 120  # trouble that is back this soon goes on up the ladder
_HELPER_LIFE_S = 600
_BETWEEN_PEERS = (IncidentKind.DEADLOCK, IncidentKind.IMBALANCE, IncidentKind.WAITING)
_LEARNED = {detector.__name__ for detector in LEARNED}
_PARKED = (IncidentKind.RATE_LIMITED, LOST_TURN)
_STAGGERED = (*_PARKED, IncidentKind.CRASHED)


class Planner:
    def __init__(
        self,
        ledger: Ledger,
        settings: Settings,
        actuator: Actuator,
        overrides: Overrides,
        remedy_stats: RemedyStats,
    ) -> None:
        self._ledger = ledger
        self._limits = settings.act
        self._tick_s = settings.tick_s
        self._actuator = actuator
        self._overrides = overrides
        self._remedy_stats = remedy_stats

    def next_action(self, incident: Incident) -> Action:
        ladder, capabilities = (
            ladders.ladder_of(incident),
            self._actuator.capabilities(incident.instance),
        )
        return ladders.step(ladder, len(self._taken(incident)), self._limits, capabilities)

    def is_outdated(self, incident: Incident, decision: Decision) -> bool:
        return decision.ladder != ladders.ladder_of(incident)

    def has_new_step(self, incident: Incident) -> bool:
        """Whether a way has opened up since it was escalated. A fixed ladder gains none."""
        return False

    def ready_at(self, incident: Incident) -> float:
        ladder, taken = ladders.ladder_of(incident), self._taken(incident)
        if not taken:
            return incident.detected_at + ladders.PACINGS[ladder].first_after_s
        return (taken[-1].acted_at or 0) + ladders.wait_after_s(ladder, len(taken), self._limits)

    def draft(
        self, incident: Incident, action: Action, trigger: str, rationale: str, now: float
    ) -> Decision:
        ladder = ladders.ladder_of(incident)
        return Decision(
            id=next(self._ledger.decision_ids),
            incident_id=incident.id,
            instance=incident.instance,
            ladder=ladder,
            action=action,
            trigger=trigger,
            rationale=rationale,
            priority=ladders.PACINGS[ladder].priority,
            confidence=incident.confidence,
            created_at=now,
        )

    def draft_step(self, incident: Incident, finding: Finding, seen: Assessment) -> Decision:
        ladder, action = ladders.ladder_of(incident), self.next_action(incident)
        rationale = f"step {len(self._taken(incident)) + 1} of the {ladder} ladder"
        decision = self.draft(incident, action, finding.evidence, rationale, seen.at)
        if action == Action.REBALANCE and finding.lead and not self._moves(decision, finding):
            lead = self._actuator.capabilities(finding.lead)
            if lead.has_pane or lead.command_for(action):
                decision.instance = finding.lead
        decision.client = seen.client
        decision.message = message_for(ladder, action, incident.id, seen.instance, finding.subject)
        decision.confidence = self._remedy_stats.confidence(decision, finding.confidence)
        decision.advice = self._remedy_stats.advice(decision)
        return decision

    def address(self, incident: Incident, decision: Decision, finding: Finding) -> None:
        """Settles, at the last moment, whether a handler gets it, and with what."""
        decision.command = self._command(incident, decision, finding)
        if decision.command and decision.ladder in _BETWEEN_PEERS:
            decision.peer = finding.subject
        if decision.command == CommandKind.REASSIGN:
            # One that is at work keeps half. One that takes none of its work keeps none.
            share = 0.5 if decision.action == Action.REBALANCE else 1
            decision.items, decision.message = math.ceil(share * (finding.queued or 0)), None

    def consent(self, incident: Incident, decision: Decision, receiver: str | None) -> Consent:
        """`receiver` is the peer that work would be moved to. Any thread may call this."""
        # An action on a lead is also one about the instance, and moved work lands on a peer, so
        # the strictest of their modes holds.
        touched = {incident.instance, decision.instance, receiver or decision.instance}
        modes = [
            self._overrides.mode(name, incident.kind, self._actuator.capabilities(name).mode)
            for name in touched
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
            paused=any(map(self._overrides.is_paused, touched)),
            approved=decision.answered_at is not None or decision.action == Action.CONSULT,
        )

    def situation(
        self, incident: Incident, decision: Decision, finding: Finding, seen: Assessment
    ) -> GuardContext:
        capabilities, now = self._actuator.capabilities(decision.instance), seen.at
        command = self._command(incident, decision, finding)
        receiver = finding.subject if command == CommandKind.REASSIGN else None
        recent = self._ledger.acts_since(now - max(3600, self._limits.cool_down_s))
        own = [act for act in recent if act.instance == decision.instance]
        spent = self._ledger.acts_in_spell(incident, self._limits.refill_s)
        if decision.ladder == IncidentKind.REQUEST:
            # The supervisor agent is consulted when the budget is gone, so it gets one of its own.
            spent = list(takewhile(lambda act: act.action != Action.CONSULT, reversed(spent)))
        waits, is_parking = now < self.ready_at(incident), decision.ladder in _PARKED
        # `activity_since` alone would slide along with the window of events.
        last_act_at = max([incident.detected_at, *(act.acted_at or 0 for act in own)])
        shown_at = min(seen.activity_since, last_act_at)
        reset_at = ladders.reset_time(finding.subject or "", shown_at) or 0
        if decision.instance == SUPERVISOR_AGENT:  # a copy would have its tools and not its limits
            capabilities = replace(capabilities, can_be_helped=False)
        is_consultation = decision.action == Action.CONSULT  # it does nothing to the troubled one
        is_in_doubt = finding.detector == UNVERIFIED
        return GuardContext(
            limits=self._limits,
            action=decision.action,
            capabilities=capabilities,
            command=command,
            consent=self.consent(incident, decision, receiver),
            # A person who has approved need not wait for the trouble to be detected all over again.
            unverified=seen.catching_up or (is_in_doubt and decision.answered_at is None),
            unbound=seen.unbound,
            rule_agrees=bool(set(incident.detectors) - _LEARNED),
            outage=seen.outage,
            awaits_person=self._awaits_person(decision.instance, now),
            # A client that is still retrying needs no message.
            parked=is_parking and (waits or now < reset_at or seen.activity in MID_TURN),
            cooling=not is_consultation
            and (waits or any(_is_fresh(act, now, self._cool_down_s(decision)) for act in own)),
            crowded=decision.ladder in _STAGGERED
            and any(act.ladder in _STAGGERED and _is_fresh(act, now, STAGGER_S) for act in recent),
            over_budget=_spends(decision) and sum(map(_spends, spent)) >= self._limits.budget,
            recent_restarts=sum(
                act.action == Action.RESTART and _is_fresh(act, now, RESTART_STORM_S) for act in own
            ),
            helpers=capabilities.helpers_at_work
            + sum(self._is_unseen_helper(act, now) for act in recent),
            acts_this_hour=sum(
                _is_fresh(act, now, 3600)
                for act in recent
                if not (act.worked and (act.ladder, act.action) in ladders.ROUTINE)
            ),
        )

    def _command(
        self, incident: Incident, decision: Decision, finding: Finding
    ) -> CommandKind | None:
        can_move = decision.instance == incident.instance and self._moves(decision, finding)
        return self._actuator.capabilities(decision.instance).command_for(decision.action, can_move)

    def _moves(self, decision: Decision, finding: Finding) -> bool:
        """Whether queued work itself can be moved, so that nobody need be asked to move it."""
        has_both_ends = bool(finding.subject and finding.queued)
        return (
            has_both_ends
            and CommandKind.REASSIGN in self._actuator.capabilities(decision.instance).commands
        )

    def _is_unseen_helper(self, act: Decision, now: float) -> bool:
        """One that is on its way, or that a handler started where we cannot see when it is done."""
        if act.action != Action.SPAWN_HELPER:
            return False
        if act.command is not None:
            return act.status == DecisionStatus.ACTING or _is_fresh(act, now, _HELPER_LIFE_S)
        return (
            act.status == DecisionStatus.ACTING
            and not self._actuator.capabilities(helper_name(act)).has_pane
        )

    def _awaits_person(self, instance: str, now: float) -> bool:
        return any(
            (each.instance, each.kind) == (instance, IncidentKind.NEEDS_INPUT)
            and now - each.held_at <= 2 * self._tick_s
            for each in self._ledger.open_incidents()
        )

    def _cool_down_s(self, decision: Decision) -> float:
        """Between any two actions on one instance. A crash has its own back-off."""
        return 0 if decision.ladder == IncidentKind.CRASHED else self._limits.cool_down_s

    def _taken(self, incident: Incident) -> list[Decision]:
        ladder = ladders.ladder_of(incident)
        pacing = ladders.PACINGS[ladder]
        # A little work between two crashes is no recovery, but one queued item after another is.
        gap_s = (
            _RELAPSE_S if pacing.spends_budget and not pacing.longest_s else self._limits.refill_s
        )
        acts = [act for act in self._ledger.acts_in_spell(incident, gap_s) if act.ladder == ladder]
        if ladder == IncidentKind.WAITING:
            return list(takewhile(lambda act: not act.worked, reversed(acts)))[::-1]
        return acts


def _spends(decision: Decision) -> bool:
    return ladders.PACINGS[decision.ladder].spends_budget


def _is_fresh(act: Decision, now: float, for_s: float) -> bool:
    return now - (act.acted_at or 0) < for_s
