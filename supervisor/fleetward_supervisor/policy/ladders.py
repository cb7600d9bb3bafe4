"""The policy for what detectors find: the next step of the ladder that `act.ladders` sets."""

import math

from fleetward_core.actions import ACTIONS, HookOperation
from fleetward_core.commands import CommandKind
from fleetward_core.incident_kinds import LADDERS
from fleetward_core.incidents import Decision, Finding, Incident
from fleetward_core.settings import ActSettings
from fleetward_core.vocabulary import Action, DecisionStatus, IncidentKind
from fleetward_supervisor.actuators.base import Capabilities, InstanceActuator
from fleetward_supervisor.policy import subagents
from fleetward_supervisor.policy.base import SUPERSEDED, Proposal, Situation, Target
from fleetward_supervisor.policy.messages import message_for, parent_message
from fleetward_supervisor.policy.pacing import Pacing, ladder_of

_NEVER_ENDS = (
    IncidentKind.STUCK,
    IncidentKind.LOOP,
    IncidentKind.ERROR_LOOP,
    IncidentKind.OVERSPEND,
)


class LadderPolicy:
    def __init__(self, limits: ActSettings, pacing: Pacing, actuator: InstanceActuator) -> None:
        self._limits = limits
        self._pacing = pacing
        self._actuator = actuator

    def propose(self, situation: Situation) -> Proposal | None:
        incident, finding, assessment = situation.incident, situation.finding, situation.assessment
        ladder, instance = ladder_of(incident), incident.instance
        capabilities = self._actuator.capabilities(instance)
        taken = self._pacing.steps_taken(incident, ladder)
        action = self._next_step(situation, ladder, taken, capabilities)
        is_running = capabilities.has_process and Action.TERMINATE in capabilities.safe_now
        if is_running and self._must_give_up(incident, ladder, action, capabilities):
            action = Action.TERMINATE
        if finding is None or assessment is None or action is None:
            return None
        if incident.parent_run and capabilities.is_controlled and action == Action.INTERRUPT:
            message = parent_message(ladder, Action.TELL_PARENT, incident.run, finding.subject)
        elif ACTIONS[action].parent_message:
            message = parent_message(ladder, action, incident.run, finding.subject)
        else:
            message = message_for(ladder, action, incident, finding, was_told=bool(taken))
        if action == Action.REBALANCE and finding.lead and not _can_move(finding, capabilities):
            lead = self._actuator.capabilities(finding.lead)
            if lead.has_pane or lead.command_for(action):
                instance = finding.lead
        return Proposal(
            action=action,
            instance=instance,
            rationale=f"step {len(taken) + 1} of the {ladder} ladder"
            + (", for a sub-agent" if incident.parent_run else ""),
            message=message,
            client=assessment.client,
        )

    def why_outdated(self, situation: Situation, decision: Decision) -> str | None:
        if decision.ladder != ladder_of(situation.incident):
            return SUPERSEDED
        # What reaches a sub-agent changes while a step waits.
        involves_subagents = decision.parent_run or decision.ladder == IncidentKind.OVERSPEND
        if involves_subagents and decision.status == DecisionStatus.HELD:
            proposal = self.propose(situation)
            return None if proposal and proposal.action == decision.action else SUPERSEDED
        return None

    def has_new_step(self, situation: Situation) -> bool:
        return False  # a ladder's steps are fixed

    def target(self, situation: Situation, decision: Decision) -> Target:
        finding, capabilities = situation.finding, self._actuator.capabilities(decision.instance)
        is_own_work = decision.instance == situation.incident.instance
        can_move = is_own_work and finding is not None and _can_move(finding, capabilities)
        command = capabilities.command_for(decision.action, can_move)
        if is_own_work and situation.incident.parent_run:
            capabilities = subagents.capabilities_for(situation, capabilities)
            command = subagents.command_for(decision.action, capabilities)
        peer = items = None
        if finding and command and LADDERS[decision.ladder].involves_peer:
            peer = finding.subject
        if finding and command == CommandKind.REASSIGN:
            # A busy agent keeps half of its queue. One that takes no item keeps none.
            share = 0.5 if decision.action == Action.REBALANCE else 1
            items = math.ceil(share * (finding.queued or 0))
        return Target(
            action=decision.action,
            capabilities=capabilities,
            command=command,
            unbound=situation.is_unbound,
            by_hook=not command and situation.goes_by_hook(decision, capabilities),
            peer=peer,
            items=items,
        )

    def _must_give_up(
        self, incident: Incident, ladder: str, step: Action | None, capabilities: Capabilities
    ) -> bool:
        """Nobody watches a headless agent, so one that cannot be mended must not run for ever."""
        if ladder not in _NEVER_ENDS:
            return False
        if step is None or ladder == IncidentKind.OVERSPEND:
            return True
        is_by_hook = (
            ladder != IncidentKind.STUCK
            and (incident.run, ACTIONS[step].hook) in capabilities.hooks
            and incident.run not in capabilities.told_by_hook
        )
        is_possible = is_by_hook or step in capabilities.safe_now
        return not is_possible or self._pacing.is_budget_spent(incident)

    def _next_step(
        self, situation: Situation, ladder: str, taken: list[Decision], capabilities: Capabilities
    ) -> Action | None:
        if situation.incident.parent_run:
            configured = getattr(self._limits.ladders, ladder, ())
            return subagents.next_step(situation, ladder, configured, taken, capabilities)
        if capabilities.has_pane and situation.assessment and not situation.assessment.is_main:
            return None  # its pane has gone on to another conversation, which keys would reach
        steps = self._steps(ladder, capabilities)
        if capabilities.has_only_hooks:
            steps = _steps_by_hooks(ladder, steps, situation.incident.run, capabilities)
        elif capabilities.has_pane and situation.incident.run in capabilities.told_by_hook:
            steps = _with_real_interrupt(ladder, steps)
        if len(taken) >= len(steps):
            return None
        action = Action(steps[len(taken)])
        if (ladder, action) == (IncidentKind.OVERSPEND, Action.INTERRUPT):
            return _step_to_stop_spending(capabilities)
        return action

    def _steps(self, ladder: str, capabilities: Capabilities) -> list[Action]:
        steps = list(getattr(self._limits.ladders, ladder, ()))
        if not capabilities.can_compact:
            steps = [step for step in steps if step != Action.COMPACT]
        if ladder == IncidentKind.OVERSPEND and capabilities.command_for(Action.PAUSE):
            # A pause stops the spending too, and loses no work.
            steps = [Action.PAUSE if step == Action.INTERRUPT else step for step in steps]
        if capabilities.has_pane:
            return steps
        # Steps that nothing can carry out are skipped, unless that would leave none.
        return [
            step
            for step in steps
            if capabilities.can_do(step) or capabilities.command_for(step, can_move=True)
        ] or steps


def _with_real_interrupt(ladder: str, steps: list[Action]) -> list[Action]:
    """A model that ignored a hook's message is interrupted by keys before any heavier step."""
    is_once = steps[:1] == [Action.INTERRUPT] and steps[1:2] != [Action.INTERRUPT]
    can_go_by_hook = ladder not in (IncidentKind.STUCK, IncidentKind.OVERSPEND)
    return [Action.INTERRUPT, *steps] if is_once and can_go_by_hook else steps


def _steps_by_hooks(
    ladder: str, steps: list[Action], run: str | None, capabilities: Capabilities
) -> list[Action]:
    """Puts the nearest thing that a hook can do in the place of each step."""
    if ladder in (IncidentKind.STUCK, IncidentKind.CRASHED):
        return steps  # no hook will call
    nearest: list[Action] = []
    is_over_limit = ladder == IncidentKind.OVERSPEND
    for step in steps:
        if ACTIONS[step].is_drastic or ACTIONS[step].halts_agent or is_over_limit:
            nearest.append(Action.END_TURN)
        elif step in (Action.INTERRUPT, Action.SPAWN_HELPER):
            can_deny = (run, HookOperation.DENY) in capabilities.hooks
            nearest.append(Action.DENY_CALL if nearest and can_deny else Action.INTERRUPT)
        else:
            nearest.append(step)
    return [step for step in nearest if (run, ACTIONS[step].hook) in capabilities.hooks] or steps


def _step_to_stop_spending(capabilities: Capabilities) -> Action | None:
    """Sub-agents go on spending while a step waits for its screen, so a person is told at once."""
    if not capabilities.has_subagents:
        return Action.INTERRUPT
    if capabilities.person_typing:
        return None
    steps = (Action.STOP_SUBAGENT, Action.INTERRUPT)
    return next((step for step in steps if step in capabilities.safe_now), None)


def _can_move(finding: Finding, capabilities: Capabilities) -> bool:
    """Whether a handler can move the queued work itself, so that no agent need be asked to."""
    return (
        bool(finding.subject and finding.queued) and CommandKind.REASSIGN in capabilities.commands
    )
