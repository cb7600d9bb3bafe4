"""Maps the log records that we make from Madrox's logs and API to events.

None of them marks a running turn. Madrox logs a reply only if the sender waited for it, and calls
an agent idle while it works, so turns are read from the agent's screen.
"""

from collections.abc import Iterator

from fleetward_collector.dialects import base
from fleetward_collector.dialects.base import Dialect, text
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import Log, Span
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE

SCOPE = "fleetward.madrox"
LISTED = "instance_listed"  # ours; the other types are Madrox's own


class MadroxDialect(Dialect):
    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return record.scope == SCOPE

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        values = {key.removeprefix("madrox."): value for key, value in record.attributes.items()}
        instance = text(record.resource.get(INSTANCE_ATTRIBUTE))
        if instance is None:
            return
        # Madrox knows instances, not conversations, so its events are of the current run.
        event = base.event_maker(record, origin, text(record.service), instance, run=None)
        words = values.get("content") or values.get("message")
        match record.name.removeprefix("madrox."):
            case "instance_listed":
                yield event(EventKind.HEARTBEAT, name=text(values.get("parent")))
            case "instance_spawn":
                name = text(values.get("instance_name"))
                yield event(EventKind.STATUS, detail=name and f"Madrox started it as {name}")
            case "message_sent":
                yield event(**base.prompt_of(words))
            case "message_received":
                yield event(EventKind.MESSAGE, detail=text(words), output_size=base.size_of(words))
            case "instance_suspended":
                yield event(EventKind.IDLE, detail="Madrox suspended it")
            case "instance_terminate":
                yield event(EventKind.TURN_ENDED, phase=Phase.ENDED)
