"""The seam between deciding and acting."""

from dataclasses import dataclass
from typing import Protocol

from fleetward_core.commands import CommandKind
from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import Action, DecisionStatus, Mode

# The commands that can carry out each action, the fittest first.
_COMMANDS = {
    Action.INTERVENE: (CommandKind.MESSAGE,),
    Action.INTERRUPT: (CommandKind.INTERRUPT,),
    Action.COORDINATE: (CommandKind.INTERRUPT, CommandKind.MESSAGE),
    Action.REASSIGN: (CommandKind.REASSIGN, CommandKind.MESSAGE),
    Action.REBALANCE: (CommandKind.REASSIGN, CommandKind.MESSAGE),
    Action.SPAWN_HELPER: (CommandKind.SPAWN,),
    Action.RESTART: (CommandKind.RESTART,),
    Action.TERMINATE: (CommandKind.TERMINATE,),
    Action.PAUSE: (CommandKind.PAUSE,),
}


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What could be done to an instance, as at the last poll."""

    has_pane: bool = False
    mode: Mode | None = None  # the one that it was started with, if any
    safe_now: frozenset[Action] = frozenset()
    person_typing: bool = False
    can_resume: bool = False
    can_be_helped: bool = False
    helpers_at_work: int = 0  # in the whole fleet
    commands: frozenset[CommandKind] = frozenset()  # those that a handler takes for it

    def command_for(self, action: Action, can_move: bool = False) -> CommandKind | None:
        """`can_move` says that there is a peer to give its work to."""
        offered = self.commands if can_move else self.commands - {CommandKind.REASSIGN}
        return next((kind for kind in _COMMANDS.get(action, ()) if kind in offered), None)


@dataclass(frozen=True)
class Delivery:
    status: DecisionStatus  # confirmed, unconfirmed, or refused or held if nothing was touched
    result: str
    screen: str | None = None  # as it was just before


class Actuator(Protocol):
    def capabilities(self, instance: str) -> Capabilities: ...

    def carry_out(self, decision: Decision) -> Delivery: ...


class NullActuator:
    """For a daemon that watches no panes."""

    def capabilities(self, instance: str) -> Capabilities:
        return Capabilities()

    def carry_out(self, decision: Decision) -> Delivery:
        return Delivery(DecisionStatus.REFUSED, "no panes are watched")


def helper_name(decision: Decision) -> str:
    return f"helper-{decision.incident_id}-{decision.id}"
