"""Maps the pane watcher's spans to events. Spans from the network are never read this way."""

from collections.abc import Iterator

from fleetward_collector.dialects import base
from fleetward_collector.dialects.base import Dialect, text
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import Log, Span
from fleetward_core.text import inert
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE
from fleetward_terminal.dialog import LONGEST_DESCRIPTION

PREFIX = "fleetward.pane."


class PaneDialect(Dialect):
    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return origin == Origin.PANE and isinstance(record, Span)

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        assert isinstance(record, Span)
        values = {key.removeprefix(PREFIX): value for key, value in record.attributes.items()}
        event = base.event_maker(
            record, origin, values.get("client"), values[INSTANCE_ATTRIBUTE], run=None
        )
        yield event(
            EventKind.ACTIVITY,
            started_at=record.started_at,
            name=values["activity"],
            project=text(values.get("folder")),
            phase=Phase.TOOL if values.get("tool_running") else None,
            deliberate_wait=values.get("tool_waiting", False),
            ok=values.get("clean_exit"),
            status_code=values.get("provider_status"),
            detail=inert(values.get("detail", "")[:LONGEST_DESCRIPTION]).strip() or None,
        )
        for span_event in record.events:
            yield event(
                EventKind(span_event["name"]),
                occurred_at=span_event["time"],
                output_size=span_event["attributes"].get("size"),
                detail=text(span_event["attributes"].get("message")),
            )
