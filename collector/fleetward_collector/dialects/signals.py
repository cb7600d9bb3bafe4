"""Maps the signals that agents send on purpose (heartbeat, checkpoint, wait...) to events."""

import math
from collections.abc import Iterator

from fleetward_collector.dialects import base
from fleetward_collector.dialects.base import Dialect, count, number, text
from fleetward_core import signals
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import STATUS_ERROR, Attributes, Log, Span
from fleetward_core.signals import Signal
from fleetward_core.vocabulary import CLIENT_ATTRIBUTE, INSTANCE_ATTRIBUTE, Activity

# For each signal: its event's kind, and the attributes that hold the name and the amount.
_READINGS: dict[str, tuple[EventKind, str, str]] = {
    Signal.CHECKPOINT: (EventKind.CHECKPOINT, signals.STATUS, ""),
    Signal.HEARTBEAT: (EventKind.HEARTBEAT, signals.LEAD, signals.INTERVAL),
    Signal.IDLE: (EventKind.IDLE, "", ""),
    Signal.MESSAGE: (EventKind.MESSAGE, signals.PEER, ""),
    Signal.QUEUE: (EventKind.QUEUE, signals.LEAD, signals.DEPTH),
    Signal.STATUS: (EventKind.STATUS, "", signals.PERCENT),
    Signal.WAIT: (EventKind.WAIT, signals.PEER, ""),
}
_PHASES: dict[str | None, Phase] = {
    Activity.STARTING: Phase.PROMPT,
    Activity.WORKING: Phase.MODEL,
    Activity.AT_PROMPT: Phase.PROMPT,
    Activity.EXITED: Phase.ENDED,
}


class SignalDialect(Dialect):
    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return record.name in _READINGS

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        values, resource = record.attributes, record.resource
        owner = text(values.get("gen_ai.conversation.id") or resource.get(INSTANCE_ATTRIBUTE))
        if owner is None:
            return
        kind, name, amount = _READINGS[record.name]
        error, is_first = _error(record), values.get(signals.ACTIVITY) == Activity.STARTING
        # A CLI agent sends signals through a tool that it runs, so use the client's name, not the
        # tool's.
        client = text(resource.get(CLIENT_ATTRIBUTE) or record.service)
        yield base.event_maker(record, origin, client, owner)(
            kind,
            run=text(values.get(signals.RUN)),
            parent_run=text(values.get(signals.PARENT_RUN)),
            name=text(values.get(name)),
            amount=_amount(kind, values.get(amount)),
            detail=error or text(values.get(signals.TEXT)),
            ok=False if error else is_first or None,
            phase=reported_phase(values),
        )


def reported_phase(values: Attributes) -> Phase | None:
    """The phase that the sender reports for the instance, if it reports one."""
    return _PHASES.get(text(values.get(signals.ACTIVITY)))


def _amount(kind: EventKind, value: object) -> int | None:
    if kind == EventKind.HEARTBEAT:
        return math.ceil(number(value) or 0) or None
    amount = count(value)
    return min(amount, 100) if amount and kind == EventKind.STATUS else amount


def _error(record: Span | Log) -> str | None:
    if isinstance(record, Span) and record.status_code == STATUS_ERROR:
        return text(record.status_message) or "an error"
    return text(record.attributes.get("error.type"))
