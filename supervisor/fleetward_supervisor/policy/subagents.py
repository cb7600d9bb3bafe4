"""The steps for a fault that is a sub-agent's alone. None of them harms its parent or a sibling."""

from collections.abc import Sequence
from dataclasses import replace

from fleetward_collector.clients import CLIENTS
from fleetward_core.actions import ACTIONS
from fleetward_core.commands import CommandKind
from fleetward_core.incident_kinds import LADDERS
from fleetward_core.incidents import Decision, Incident
from fleetward_core.vocabulary import Action, Activity
from fleetward_supervisor.actuators.base import SUBAGENT_ACTIONS, Capabilities
from fleetward_supervisor.policy.base import Situation

_FOR_HANDLERS = (Action.INTERVENE, Action.INTERRUPT)  # their commands name the run


def next_step(
    situation: Situation,
    ladder: str,
    configured: Sequence[Action],
    taken: Sequence[Decision],
    capabilities: Capabilities,
) -> Action | None:
    """Tell the sub-agent, stop it, tell its parent: the first that is possible and not yet tried.

    `configured` is the ladder of a main run. If that only sends messages, nothing is stopped.
    """
    if not (capabilities.is_controlled or capabilities.has_only_hooks):
        steps = [step for step in configured if step in _FOR_HANDLERS]
        steps = [step for step in steps if capabilities.command_for(step)] or steps
        return steps[len(taken)] if len(taken) < len(steps) else None
    incident = situation.incident
    direct = _direct_actions(incident, capabilities)
    has_message = bool(configured and LADDERS[ladder].subagent_fault)
    may_stop = any(step != Action.INTERVENE for step in configured)
    can_stop = Action.STOP_SUBAGENT in direct or incident.run in capabilities.listed_subagents
    conversation = (incident.parent_run or "").partition("/")[0]  # its parent may be a sub-agent
    is_possible = {
        Action.INTERVENE: has_message and Action.INTERVENE in direct,
        Action.STOP_SUBAGENT: may_stop and can_stop,
        Action.TELL_PARENT: has_message
        and capabilities.is_controlled
        and capabilities.conversation in (None, conversation),
    }
    tried = {decision.action for decision in taken}
    if Action.INTERRUPT in tried:
        tried.add(Action.TELL_PARENT)
    step = next((step for step, can in is_possible.items() if can and step not in tried), None)
    if step == Action.TELL_PARENT and may_stop and _may_interrupt_parent(situation, capabilities):
        return Action.INTERRUPT  # with the same message
    return step


def capabilities_for(situation: Situation, capabilities: Capabilities) -> Capabilities:
    """Narrows an instance's capabilities to what reaches this sub-agent, or tells its parent."""
    if not capabilities.has_pane:
        return capabilities
    incident, safe_now = situation.incident, capabilities.safe_now & {Action.TELL_PARENT}
    if _may_interrupt_parent(situation, capabilities):
        safe_now |= {Action.INTERRUPT}
    if incident.run in capabilities.listed_subagents:
        safe_now |= capabilities.safe_now & {Action.STOP_SUBAGENT}
    return replace(capabilities, safe_now=safe_now | _direct_actions(incident, capabilities))


def command_for(action: Action, capabilities: Capabilities) -> CommandKind | None:
    """An orchestrator that types into a pane reaches only the parent."""
    may_interrupt = action == Action.INTERRUPT and action in capabilities.safe_now
    is_for_handler = may_interrupt or action == Action.TELL_PARENT or not capabilities.has_pane
    return capabilities.command_for(action) if is_for_handler else None


def _may_interrupt_parent(situation: Situation, capabilities: Capabilities) -> bool:
    """Whether the parent is in a turn only to wait for this sub-agent, and so takes no message."""
    if capabilities.has_process:  # a headless parent takes a message in no other way
        return True
    parent, incident = situation.main, situation.incident
    if parent is None or parent.run != incident.parent_run:
        return False
    running = [each.run for each in parent.others if each.activity != Activity.EXITED]
    only_waits = any(
        parent.lone_tool in client.subagent_wait_tools or not client.has_background_subagents
        for client in CLIENTS
        if client.name == parent.client
    )
    return only_waits and running == [incident.run] and Action.INTERRUPT in capabilities.safe_now


def _direct_actions(incident: Incident, capabilities: Capabilities) -> frozenset[Action]:
    return frozenset(
        action
        for action in SUBAGENT_ACTIONS
        if (incident.run, ACTIONS[action].hook) in capabilities.hooks
    )
