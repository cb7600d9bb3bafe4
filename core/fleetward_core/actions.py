"""The table that describes each action: how it reaches an agent, and how dangerous it is."""

from dataclasses import dataclass
from enum import Enum, auto

from fleetward_core.commands import CommandKind
from fleetward_core.vocabulary import Action


class PaneOperation(Enum):
    """What an action does in a tmux pane."""

    SEND_MESSAGE = auto()
    COMPACT = auto()
    RESTART = auto()
    TERMINATE = auto()
    SPAWN_HELPER = auto()
    STOP_SUBAGENT = auto()
    CHOOSE = auto()


class HookOperation(Enum):
    """What an action does to the run whose hook calls next."""

    STOP = auto()  # ends its turn, which is the end of a sub-agent
    MESSAGE = auto()  # after a call, or in place of the end of a turn
    DENY = auto()  # refuses the call that is about to run


class Escape(Enum):
    """When an action presses Escape, which costs the agent its running turn."""

    NEVER = auto()  # a message waits for the prompt, as an Enter in mid-turn could answer a dialog
    IF_WORKING = auto()
    ALWAYS = auto()


@dataclass(frozen=True, kw_only=True)
class ActionSpec:
    """One row of `ACTIONS`. How an action is delivered has no default: each row must say it."""

    pane: PaneOperation | None  # None if it cannot be done in a pane
    escape: Escape
    commands: tuple[CommandKind, ...]  # the handler commands that can carry it, preferred first
    hook: HookOperation | None = None  # how it reaches a run through its client's hooks
    is_drastic: bool = False  # it ends the agent's work, so a learned score is not enough
    halts_agent: bool = False  # the agent stays stopped: it gets no message, and a person is told
    can_be_requested: bool = False
    message: str | None = None  # replaces the ladder's message
    parent_message: str | None = None  # for the parent of a sub-agent, in place of either


ACTIONS: dict[Action, ActionSpec] = {
    Action.INTERVENE: ActionSpec(
        pane=PaneOperation.SEND_MESSAGE,
        escape=Escape.NEVER,
        commands=(CommandKind.MESSAGE,),
        hook=HookOperation.MESSAGE,
        can_be_requested=True,
    ),
    Action.INTERRUPT: ActionSpec(
        pane=PaneOperation.SEND_MESSAGE,
        escape=Escape.ALWAYS,
        commands=(CommandKind.INTERRUPT,),
        hook=HookOperation.MESSAGE,
        can_be_requested=True,
    ),
    Action.COMPACT: ActionSpec(
        pane=PaneOperation.COMPACT,
        escape=Escape.NEVER,
        commands=(),
        message="Your context was full, so it was compacted. Carry on with your task, and read "
        "large files and outputs in parts.",
    ),
    Action.RESTART: ActionSpec(
        pane=PaneOperation.RESTART,
        escape=Escape.NEVER,
        commands=(CommandKind.RESTART,),
        is_drastic=True,
        message="You were restarted, and your conversation was kept. Check what state your last "
        "step left things in. If your task is not finished, carry on with it, in another way if it "
        "was getting nowhere.",
    ),
    Action.SPAWN_HELPER: ActionSpec(
        pane=PaneOperation.SPAWN_HELPER,
        escape=Escape.IF_WORKING,
        commands=(CommandKind.SPAWN,),
        can_be_requested=True,
        message="Your call to {subject} still fails in the same way. A helper is looking for the "
        "cause and will write it to {report}. Go on with other parts of your task, then read that "
        "file.",
    ),
    Action.TERMINATE: ActionSpec(
        pane=PaneOperation.TERMINATE,
        escape=Escape.NEVER,
        commands=(CommandKind.TERMINATE,),
        is_drastic=True,
        halts_agent=True,
        can_be_requested=True,
    ),
    Action.REASSIGN: ActionSpec(
        pane=PaneOperation.SEND_MESSAGE,
        escape=Escape.NEVER,
        commands=(CommandKind.REASSIGN, CommandKind.MESSAGE),
    ),
    Action.REBALANCE: ActionSpec(
        pane=PaneOperation.SEND_MESSAGE,
        escape=Escape.NEVER,
        commands=(CommandKind.REASSIGN, CommandKind.MESSAGE),
    ),
    Action.COORDINATE: ActionSpec(
        pane=PaneOperation.SEND_MESSAGE,
        escape=Escape.IF_WORKING,
        commands=(CommandKind.INTERRUPT, CommandKind.MESSAGE),
    ),
    Action.STOP_SUBAGENT: ActionSpec(
        pane=PaneOperation.STOP_SUBAGENT,
        escape=Escape.NEVER,
        commands=(),
        hook=HookOperation.STOP,
        parent_message="fleetward stopped your sub-agent {subagent}, because it {fault}. Its job "
        "is not done. Get it done in another way, or say what blocks you.",
    ),
    Action.TELL_PARENT: ActionSpec(
        pane=PaneOperation.SEND_MESSAGE,
        escape=Escape.NEVER,
        commands=(CommandKind.MESSAGE,),
        parent_message="Your sub-agent {subagent} {fault}. Stop it, then get its job done in "
        "another way, or say what blocks you.",
    ),
    Action.DENY_CALL: ActionSpec(
        pane=None, escape=Escape.NEVER, commands=(), hook=HookOperation.DENY
    ),
    Action.END_TURN: ActionSpec(
        pane=None,
        escape=Escape.NEVER,
        commands=(),
        hook=HookOperation.STOP,
        is_drastic=True,
        halts_agent=True,
    ),
    Action.PAUSE: ActionSpec(
        pane=None, escape=Escape.NEVER, commands=(CommandKind.PAUSE,), halts_agent=True
    ),
    Action.RESUME: ActionSpec(pane=None, escape=Escape.NEVER, commands=(CommandKind.RESUME,)),
    Action.ANSWER: ActionSpec(pane=PaneOperation.CHOOSE, escape=Escape.NEVER, commands=()),
    Action.CONSULT: ActionSpec(pane=PaneOperation.SEND_MESSAGE, escape=Escape.NEVER, commands=()),
    Action.ESCALATE: ActionSpec(pane=None, escape=Escape.NEVER, commands=()),
}
