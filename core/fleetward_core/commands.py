"""The command that a handler receives for a decision. Its fields are a public format."""

from dataclasses import dataclass

from fleetward_core.compat import StrEnum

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
    peer: str | None = None  # the instance that it waits for, gives work to, or should start
    count: int | None = None  # how many queued items to move
    run: str | None = None  # the request or sub-agent in trouble; None is the whole instance
