"""Span and attribute names for an agent's explicit reports, such as heartbeats and checkpoints."""

from fleetward_core.compat import StrEnum


class Signal(StrEnum):
    CHECKPOINT = "fleetward.checkpoint"
    HEARTBEAT = "fleetward.heartbeat"
    IDLE = "fleetward.idle"
    MESSAGE = "fleetward.message"
    QUEUE = "fleetward.queue"
    STATUS = "fleetward.status"
    WAIT = "fleetward.wait"


# A span sent when a call starts, since the call's own span is exported only when it ends.
START_MARKER = "fleetward.start"
# The `error.type` of a call that was stopped from outside.
CANCELLED = "CancelledError"

ACTIVITY = "fleetward.activity"
DEPTH = "fleetward.depth"
INTERVAL = "fleetward.interval_s"
LEAD = "fleetward.lead"
PARENT_RUN = "fleetward.parent_run"
PEER = "fleetward.peer"
PERCENT = "fleetward.percent"
RUN = "fleetward.run"
SPAN_ID = "fleetward.span_id"  # on a start marker: the span that has begun
STATUS = "fleetward.status"
TEXT = "fleetward.text"
TURN = "fleetward.turn"  # on a span that the SDK took for a turn, whatever its convention says
