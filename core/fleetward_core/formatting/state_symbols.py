"""How states are told apart wherever they are shown: by shape, and only then by colour."""

from fleetward_core.vocabulary import State

# In the order that a fleet is listed in.
STATE_MARKS = {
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

# In a timeline, this stands for the state of an imported run, which nobody watched.
RECORDED = "recorded"


def marked(state: str) -> str:
    return f"{STATE_MARKS[State(state)]} {state}" if state in STATE_MARKS else state
