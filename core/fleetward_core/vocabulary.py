"""The enums and constants that every layer shares. Their stored values must never change."""

from fleetward_core.compat import StrEnum

# Resource attributes that `fleetward run` gives to an agent.
INSTANCE_ATTRIBUTE = "fleetward.instance"
CLIENT_ATTRIBUTE = "fleetward.client"
BINDING_ATTRIBUTE = "fleetward.binding"
REQUEST_RUN = "^[0-9a-f]{32}([/-]|$)"  # a request with no conversation is named by its trace

# The subject of an incident of the whole fleet, stored in place of an instance's name.
FLEET = "(fleet)"
# An incident of the task board has the subject `BOARD`; one of a task has `TASK_PREFIX` and its id.
BOARD = "(board)"
TASK_PREFIX = "task:"
# A child daemon's list of pauses holds this name while its parent has paused the whole fleet.
PARENT = "(parent)"

# Every message that fleetward types starts with this prefix, so that a client never takes the
# message for a command, and fleetward can recognise the message on the screen.
MESSAGE_PREFIX = "[fleetward]"

# The most characters in a message that a supervisor writes. A client shows a longer paste as a
# placeholder, so fleetward could not check what it typed.
LONGEST_MESSAGE = 600

SUPERVISOR_AGENT = "fleetward-supervisor"


class Activity(StrEnum):
    """What an instance is doing, such as working or showing a dialog."""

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
    """fleetward's judgement of an instance's health, such as healthy or stuck."""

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
    """What an incident is about. Each kind has a row in `incident_kinds.KINDS`."""

    STUCK = "stuck"
    LOOP = "loop"
    ERROR_LOOP = "error_loop"
    DEGRADED = "degraded"
    NEEDS_INPUT = "needs_input"
    UNFINISHED = "unfinished"
    RATE_LIMITED = "rate_limited"
    CRASHED = "crashed"
    WAITING = "waiting"
    DEADLOCK = "deadlock"
    IMBALANCE = "imbalance"
    OVERSPEND = "overspend"
    OUTAGE = "outage"
    SILENT_HOST = "silent_host"
    REQUEST = "request"  # not a fault: the record of an action that someone asked for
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


# The detector and ladder for an agent that is stuck at its prompt, with nothing to interrupt.
LOST_TURN = "lost_turn"
# These two detectors have ladders of their own as well, since no message can mend their faults.
FULL_CONTEXT, COMPACTION_LOOP = "full_context", "compaction_loop"
# The detectors whose incidents a person can answer with `fleetward answer`.
DIALOG, QUESTION = "dialog", "question"
# The detector and ladder for an agent that has stopped while the check of its `--until` fails.
UNTIL = "until"


class Outcome(StrEnum):
    """How an incident closed."""

    RESOLVED = "resolved"  # new work followed
    FINISHED = "finished"  # the turn or the run ended with no new work
    ABANDONED = "abandoned"  # the instance vanished
    DISMISSED = "dismissed"  # a person marked it wrong


class Verdict(StrEnum):
    """A person's review of an incident."""

    RIGHT = "right"
    WRONG = "wrong"


class Action(StrEnum):
    """What a decision does. Each action has a row in `actions.ACTIONS`."""

    INTERVENE = "intervene"  # a message, with no Escape
    INTERRUPT = "interrupt"
    COMPACT = "compact"  # the client's own command, then a message to go on
    RESTART = "restart"
    TERMINATE = "terminate"
    REASSIGN = "reassign"
    SPAWN_HELPER = "spawn_helper"
    REBALANCE = "rebalance"
    COORDINATE = "coordinate"
    STOP_SUBAGENT = "stop_subagent"  # for a main run's incident, all of its sub-agents
    TELL_PARENT = "tell_parent"  # a message about a sub-agent that cannot be reached
    DENY_CALL = (
        "deny_call"  # a hook refuses the next tool call, and gives the message as the reason
    )
    END_TURN = "end_turn"  # a hook ends the turn, and a person is told
    PAUSE = "pause"  # needs a handler
    RESUME = "resume"  # only when a person asks
    ANSWER = "answer"  # a person's choice in a dialog; fleetward never chooses
    CONSULT = "consult"  # hands the incident to the supervisor agent
    ESCALATE = "escalate"


class DecisionStatus(StrEnum):
    """Where a decision stands."""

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
    """How freely fleetward may act, from the strictest to the freest."""

    OBSERVE = "observe"
    APPROVE = "approve"
    AUTO = "auto"
