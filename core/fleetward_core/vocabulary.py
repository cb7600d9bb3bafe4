"""The words that every layer shares. Their values are stored, so they never change."""

from enum import StrEnum

# Resource attributes that `fleetward run` gives to an agent.
INSTANCE_ATTRIBUTE = "fleetward.instance"
CLIENT_ATTRIBUTE = "fleetward.client"
BINDING_ATTRIBUTE = "fleetward.binding"

# What an incident of the whole fleet has in place of an instance's name.
FLEET = "(fleet)"
# The same for the task board, and what comes before the id of one of its tasks.
BOARD = "(board)"
TASK_PREFIX = "task:"
# What is paused on a child while its parent has paused the whole fleet.
PARENT = "(parent)"

# Starts every message that we type, so that it is never a command and we know its echo.
MESSAGE_PREFIX = "[fleetward]"

# Of a supervisor's own words. A client folds a longer paste, which we then cannot check.
LONGEST_MESSAGE = 600

SUPERVISOR_AGENT = "fleetward-supervisor"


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
    SILENT_HOST = "silent_host"
    REQUEST = "request"  # no trouble, but an action that a supervisor asked for
    TASK_UNREADABLE = "task_unreadable"
    TASK_NO_PROGRESS = "task_no_progress"
    TASK_REGRESSED = "task_regressed"
    TASK_UNBLOCKED = "task_unblocked"
    TASK_UNASSIGNED = "task_unassigned"
    TASK_STALLED = "task_stalled"
    TASK_ORPHANED = "task_orphaned"
    TASK_IDLE_AGENT = "task_idle_agent"
    TASK_FLAPPING = "task_flapping"
    TASK_MISSING_DEPENDENCY = "task_missing_dependency"
    TASK_MISSING_TOOL = "task_missing_tool"
    TASK_CYCLE = "task_cycle"
    TASK_DISAGREEMENT = "task_disagreement"
    TASK_TWO_TEAMS = "task_two_teams"
    TASK_RUNNER_GONE = "task_runner_gone"
    TASK_FALSE_COMPLETION = "task_false_completion"
    TASK_OUTSIDE_ARTIFACT = "task_outside_artifact"


TASK_KINDS = frozenset(kind for kind in IncidentKind if kind.startswith("task_"))

# Ways of getting nowhere. They often hold together, and are then one incident.
NO_PROGRESS = (
    IncidentKind.STUCK,
    IncidentKind.LOOP,
    IncidentKind.ERROR_LOOP,
    IncidentKind.DEGRADED,
)

# The detector and ladder for an agent that is stuck at its prompt, with nothing to interrupt.
LOST_TURN = "lost_turn"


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
    PAUSE = "pause"  # only a handler can
    RESUME = "resume"  # only at a person's word
    CONSULT = "consult"  # hands the incident to the supervisor agent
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
