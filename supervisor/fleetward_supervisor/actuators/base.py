"""The `Actuator` protocol: what can be done to an instance, and the result of doing it."""

from dataclasses import dataclass
from typing import Protocol

from fleetward_core.actions import ACTIONS, HookOperation
from fleetward_core.commands import CommandKind
from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import Action, DecisionStatus, Mode


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What could be done to an instance, as at the last poll."""

    has_pane: bool = False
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
    has_subagents: bool = False  # running in its pane
    listed_subagents: frozenset[str] = frozenset()  # the runs that its screen tells apart

    def command_for(self, action: Action, can_move: bool = False) -> CommandKind | None:
        """Returns the handler command for an action. `can_move`: a peer can take its work."""
        offered = self.commands if can_move else self.commands - {CommandKind.REASSIGN}
        return next((kind for kind in ACTIONS[action].commands if kind in offered), None)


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
