"""A decision as a handler gets it. docs/handlers.md defines this format."""

from dataclasses import dataclass
from enum import StrEnum

COMMAND_VERSION = 1
LONGEST_RESULT = 500


class CommandKind(StrEnum):
    MESSAGE = "message"
    INTERRUPT = "interrupt"
    RESTART = "restart"
    SPAWN = "spawn"
    REASSIGN = "reassign"
    TERMINATE = "terminate"
    PAUSE = "pause"
    RESUME = "resume"


@dataclass(frozen=True, kw_only=True)
class Command:
    """What fleetward asks a handler to do to an instance."""

    id: str  # the same if it is sent again
    kind: CommandKind
    instance: str
    incident: int
    reason: str  # the evidence, for people; it may quote an agent
    issued_at: float  # in Unix seconds
    message: str | None = None  # for the agent to read
    peer: str | None = None  # the one that it waits for, is to give work to, or that is to start
    count: int | None = None  # how many queued items to move
