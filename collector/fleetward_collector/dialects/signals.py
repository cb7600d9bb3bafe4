"""What an agent or its orchestrator says outright, in spans or log records of these names."""

from collections.abc import Iterator

from fleetward_collector.dialects import base
from fleetward_collector.dialects.base import Dialect, count, text
from fleetward_core.events import Event, EventKind, Origin
from fleetward_core.records import Log, Span
from fleetward_core.vocabulary import CLIENT_ATTRIBUTE, INSTANCE_ATTRIBUTE

_KINDS = {
    "fleetward.checkpoint": EventKind.CHECKPOINT,
    "fleetward.message": EventKind.MESSAGE,
    "fleetward.queue": EventKind.QUEUE,
    "fleetward.wait": EventKind.WAIT,
}
_NAMED_BY = {EventKind.CHECKPOINT: "fleetward.status", EventKind.QUEUE: "fleetward.lead"}


class Signals(Dialect):
    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return record.name in _KINDS

    def events(self, record: Span | Log, origin: Origin) -> Iterator[Event]:
        values, resource, kind = record.attributes, record.resource, _KINDS[record.name]
        owner = text(values.get("gen_ai.conversation.id") or resource.get(INSTANCE_ATTRIBUTE))
        if owner is None:
            return
        # A tool that the agent runs may speak for it here: that is how a CLI agent can.
        client = text(resource.get(CLIENT_ATTRIBUTE) or record.service)
        yield base.event_maker(record, origin, client, owner)(
            kind,
            name=text(values.get(_NAMED_BY.get(kind, "fleetward.peer"))),
            detail=text(values.get("fleetward.text")),
            amount=count(values.get("fleetward.depth")),
        )
