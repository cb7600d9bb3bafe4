"""The words that every layer shares. Their values are stored, so they never change."""

from enum import StrEnum

# Resource attributes that `fleetward run` gives to an agent.
INSTANCE_ATTRIBUTE = "fleetward.instance"
CLIENT_ATTRIBUTE = "fleetward.client"
BINDING_ATTRIBUTE = "fleetward.binding"

# What an incident of the whole fleet has in place of an instance's name.
FLEET = "(fleet)"

# Starts every message that we type, so that it is never a command and we know its echo.
MESSAGE_PREFIX = "[fleetward]"


class Activity(StrEnum):
    """What an instance is doing."""

    STARTING = "starting"
    WORKING = "working"
    RETRYING = "retrying"
    COMPACTING = "compacting"
    AT_PROMPT = "at_prompt"
    DRAFTING = "drafting"
    DIALOG = "dialog"
    EXITED = "exited"
    UNKNOWN = "unknown"


MID_TURN = (Activity.WORKING, Activity.RETRYING, Activity.COMPACTING)
AT_REST = (Activity.AT_PROMPT, Activity.DRAFTING)


class State(StrEnum):
    """How an instance is doing."""

    ACTIVE = "active"
    HEALTHY = "healthy"
    WAITING = "waiting"
    IDLE = "idle"
    STUCK = "stuck"
    LOOPING = "looping"
    ERROR_LOOP = "error_loop"
    DEGRADED = "degraded"
    BLOCKED = "blocked"
    RATE_LIMITED = "rate_limited"
    DEADLOCKED = "deadlocked"
    DEAD = "dead"
    FINISHED = "finished"
    UNKNOWN = "unknown"


class IncidentKind(StrEnum):
    STUCK = "stuck"
    LOOP = "loop"
    ERROR_LOOP = "error_loop"
    DEGRADED = "degraded"
    NEEDS_INPUT = "needs_input"
    RATE_LIMITED = "rate_limited"
    CRASHED = "crashed"
    WAITING = "waiting"
    DEADLOCK = "deadlock"
    IMBALANCE = "imbalance"
    OVERSPEND = "overspend"
    OUTAGE = "outage"


# Ways of getting nowhere. They often hold together, and are then one incident.
NO_PROGRESS = (
    IncidentKind.STUCK,
    IncidentKind.LOOP,
    IncidentKind.ERROR_LOOP,
    IncidentKind.DEGRADED,
)


class Outcome(StrEnum):
    """How an incident closed."""

    RESOLVED = "resolved"  # new work followed
    FINISHED = "finished"  # the turn or the run ended with no new work
    ABANDONED = "abandoned"  # the instance vanished
    DISMISSED = "dismissed"  # a person marked it wrong


class Verdict(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"


class Action(StrEnum):
    INTERVENE = "intervene"  # a message, with no Escape
    INTERRUPT = "interrupt"
    RESTART = "restart"
    TERMINATE = "terminate"
    REASSIGN = "reassign"
    SPAWN_HELPER = "spawn_helper"
    REBALANCE = "rebalance"
    COORDINATE = "coordinate"
    ESCALATE = "escalate"


class DecisionStatus(StrEnum):
    OBSERVED = "observed"  # what would have been done, in observe mode
    HELD = "held"  # a guard says "not now"
    BLOCKED = "blocked"  # a guard said no
    PROPOSED = "proposed"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"  # the trouble passed before we acted
    ACTING = "acting"
    CONFIRMED = "confirmed"
    UNCONFIRMED = "unconfirmed"  # keys were sent, but we did not see the message taken
    REFUSED = "refused"  # no key was sent
    SENT = "sent"  # an escalation


PENDING = (DecisionStatus.HELD, DecisionStatus.PROPOSED, DecisionStatus.APPROVED)


class Mode(StrEnum):
    """From the strictest."""

    OBSERVE = "observe"
    APPROVE = "approve"
    AUTO = "auto"
