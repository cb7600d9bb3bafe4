"""The names of the spans in which an agent says things outright. docs/teams.md defines them."""

from enum import StrEnum


class Signal(StrEnum):
    CHECKPOINT = "fleetward.checkpoint"
    HEARTBEAT = "fleetward.heartbeat"
    IDLE = "fleetward.idle"
    MESSAGE = "fleetward.message"
    QUEUE = "fleetward.queue"
    STATUS = "fleetward.status"
    WAIT = "fleetward.wait"


# Stands for another span, which has begun and will not be exported until it ends.
START_MARKER = "fleetward.start"
# The `error.type` of a call that was stopped from outside.
CANCELLED = "CancelledError"

ACTIVITY = "fleetward.activity"
DEPTH = "fleetward.depth"
INTERVAL = "fleetward.interval_s"
LEAD = "fleetward.lead"
PEER = "fleetward.peer"
PERCENT = "fleetward.percent"
STATUS = "fleetward.status"
TEXT = "fleetward.text"
