"""The `Actuator` protocol: what can be done to an instance, and the result of doing it."""

from dataclasses import dataclass
from typing import Protocol

from fleetward_core.actions import ACTIONS, HookOperation
from fleetward_core.commands import CommandKind
from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import Action, DecisionStatus, IncidentKind, Mode

SUBAGENT_ACTIONS = (Action.INTERVENE, Action.STOP_SUBAGENT)  # what reaches a sub-agent by itself
PROCESS_ACTIONS = (Action.INTERVENE, Action.INTERRUPT, Action.RESTART, Action.TERMINATE)


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What could be done to an instance, as at the last poll."""

    has_pane: bool = False
    has_process: bool = False  # `exec` started it, and can end it and resume its conversation
    is_only_watched: bool = False  # its pane is on a tmux server that we may not act on
    mode: Mode | None = None  # the mode that it was started with, if any
    safe_now: frozenset[Action] = frozenset()  # what its screen allows
    person_typing: bool = False
    can_resume: bool = False
    can_compact: bool = False
    can_be_helped: bool = False
    helpers_at_work: int = 0  # in the whole fleet
    commands: frozenset[CommandKind] = frozenset()  # what its handlers accept
    conversation: str | None = None  # the one in its pane
    hooks: frozenset[tuple[str, HookOperation]] = frozenset()  # what they can do, to which runs
    told_by_hook: frozenset[str] = frozenset()  # the runs that were lately interrupted by one
    has_subagents: bool = False  # running in its pane
    listed_subagents: frozenset[str] = frozenset()  # the runs that its screen tells apart

    def command_for(self, action: Action, can_move: bool = False) -> CommandKind | None:
        """Returns the handler command for an action. `can_move`: a peer can take its work."""
        offered = self.commands if can_move else self.commands - {CommandKind.REASSIGN}
        return next((kind for kind in ACTIONS[action].commands if kind in offered), None)

    @property
    def is_controlled(self) -> bool:
        """Whether we can stop the agent ourselves, by keys or by signals."""
        return self.has_pane or self.has_process

    @property
    def has_only_hooks(self) -> bool:
        return bool(self.hooks) and not (self.is_controlled or self.commands)

    def can_do(self, action: Action) -> bool:
        """Whether its pane or its process can ever take the action."""
        if self.has_process:
            return action in PROCESS_ACTIONS
        return self.has_pane and ACTIONS[action].pane is not None

    def hook_for(self, decision: Decision) -> tuple[str, HookOperation] | None:
        """Returns the run and the operation, if a hook is the way to carry the decision out."""
        action, operation = decision.action, ACTIONS[decision.action].hook
        # An instance that has only hooks is named after its conversation.
        run = decision.run or (decision.instance if self.has_only_hooks else None)
        if run is None or operation is None or (run, operation) not in self.hooks:
            return None
        if decision.parent_run:
            return (run, operation) if action in SUBAGENT_ACTIONS else None
        if action == Action.STOP_SUBAGENT or not (decision.message or action == Action.END_TURN):
            return None
        if decision.ladder == IncidentKind.STUCK or self.command_for(action):
            return None  # a call that hangs fires no hook, and a handler is its user's choice
        if decision.question:
            return None  # only a pane can check that the question is still the same
        is_at_prompt = Action.INTERVENE in self.safe_now
        was_ignored = action == Action.INTERRUPT and run in self.told_by_hook
        return None if self.is_controlled and (is_at_prompt or was_ignored) else (run, operation)


@dataclass(frozen=True)
class Delivery:
    """The result of carrying out a decision."""

    status: DecisionStatus  # confirmed or unconfirmed; refused or held if nothing was touched
    result: str
    screen: str | None = None  # as it was just before


class Actuator(Protocol):
    def carry_out(self, decision: Decision) -> Delivery:
        """Runs in a thread of its own, and may block until the result is known."""


class InstanceActuator(Actuator, Protocol):
    """An actuator that acts on instances, and can say beforehand what it could do to one."""

    def capabilities(self, instance: str) -> Capabilities: ...


class NullActuator:
    """For a daemon that watches no panes."""

    def capabilities(self, instance: str) -> Capabilities:
        return Capabilities()

    def carry_out(self, decision: Decision) -> Delivery:
        return Delivery(DecisionStatus.REFUSED, "no panes are watched")


def helper_name(decision: Decision) -> str:
    return f"helper-{decision.incident_id}-{decision.id}"
