"""The event types that subscribers receive. Later releases may add fields."""

from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True, kw_only=True)
class Event:
    """The fields that every subscriber event has."""

    type: ClassVar[str]

    cursor: str  # subscribe with it to get what follows this event
    at: float  # when the daemon learnt of it, in Unix seconds
    instance: str
    run: str | None = None
    parent_run: str | None = None  # set if it is about a sub-agent


@dataclass(frozen=True, kw_only=True)
class StateEvent(Event):
    type = "state"

    state: str
    previous: str | None
    activity: str
    waiting_for: str | None = None


@dataclass(frozen=True, kw_only=True)
class MessageEvent(Event):
    type = "message"

    sender: str | None
    recipient: str | None
    text: str | None


@dataclass(frozen=True, kw_only=True)
class ProgressEvent(Event):
    type = "progress"

    checkpoint: str | None
    percent: int | None
    text: str | None


@dataclass(frozen=True, kw_only=True)
class HealthEvent(Event):
    type = "health"

    healthy: bool
    score: float
    busy_ratio: float | None


@dataclass(frozen=True, kw_only=True)
class ErrorEvent(Event):
    type = "error"

    source: str  # tool, model, turn or exit
    name: str | None
    status_code: int | None
    text: str | None


@dataclass(frozen=True, kw_only=True)
class IdleEvent(Event):
    type = "idle"

    reason: str | None


@dataclass(frozen=True, kw_only=True)
class IncidentEvent(Event):
    type = "incident"

    incident: int
    kind: str
    evidence: str
    outcome: str | None  # None while it is open


@dataclass(frozen=True, kw_only=True)
class DecisionEvent(Event):
    type = "decision"

    decision: int
    incident: int
    action: str
    status: str
    guard: str | None
    result: str | None


@dataclass(frozen=True, kw_only=True)
class TaskEvent(Event):
    type = "task"

    task: str
    status: str | None
    percent: int | None
    text: str | None


EVENT_TYPES = {each.type: each for each in Event.__subclasses__()}


@dataclass(frozen=True)
class Change:
    """A subscriber event that the supervisor produced, as stored in the table `changes`."""

    type: str
    instance: str
    occurred_at: float
    data: dict[str, Any]
