"""The symbol of each instance state, and the groups of states that share a colour.

Every state has its own symbol, so that nobody has to tell states apart by colour alone.
"""

from fleetward_core.vocabulary import State

# Worst first, which is the order in which instances are listed.
STATE_MARKS: dict[str, str] = {
    State.DEAD: "✖",
    State.BLOCKED: "▲",
    State.STUCK: "■",
    State.DEADLOCKED: "⇄",
    State.LOOPING: "↻",
    State.ERROR_LOOP: "↯",
    State.RATE_LIMITED: "◆",
    State.DEGRADED: "▼",
    State.ACTIVE: "●",
    State.HEALTHY: "◉",
    State.WAITING: "◐",
    State.IDLE: "○",
    State.UNKNOWN: "?",
    State.FINISHED: "✓",
}
FAILING = (State.DEAD, State.STUCK, State.DEADLOCKED, State.LOOPING, State.ERROR_LOOP)
HELD_UP = (State.BLOCKED, State.RATE_LIMITED, State.DEGRADED)
TROUBLED = (*FAILING, *HELD_UP)
AT_WORK = (State.ACTIVE, State.HEALTHY)

# A timeline shows this in place of a state for an imported run.
RECORDED = "recorded"


def marked(state: str) -> str:
    return f"{STATE_MARKS[state]} {state}" if state in STATE_MARKS else state
