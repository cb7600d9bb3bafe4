"""Chooses the dialect for each record, and fills a batch's events."""

from collections.abc import Callable

from fleetward_collector.dialects import DIALECTS
from fleetward_collector.dialects.base import Dialect
from fleetward_core.events import Origin
from fleetward_core.records import Attributes, Batch, Log, Span
from fleetward_core.vocabulary import BINDING_ATTRIBUTE


class Mapper:
    """Dialects remember a little between batches, so one stream of records needs one mapper."""

    def __init__(self) -> None:
        self._dialects: list[Dialect] = [dialect() for dialect in DIALECTS]

    def map_history(self, batch: Batch) -> None:
        """A record from a file is visible from the moment it occurred."""
        self.map(batch, None, lambda _: Origin.IMPORT)

    def map(
        self, batch: Batch, received_at: float | None, origin_of: Callable[[Attributes], Origin]
    ) -> None:
        origins: dict[int, Origin] = {}
        for record in batch.records:
            record.received_at = received_at or record.occurred_at
            record.occurred_at = record.occurred_at or record.received_at
            if id(record.resource) not in origins:
                origins[id(record.resource)] = origin_of(record.resource)
                record.resource.pop(BINDING_ATTRIBUTE, None)
            record.attributes.pop(BINDING_ATTRIBUTE, None)  # Claude copies it to every record

        for dialect in self._dialects:
            dialect.preview(batch)
        records: list[Span | Log] = [*batch.spans, *batch.logs]
        for record in records:
            origin = origins[id(record.resource)]
            for dialect in self._dialects:
                if dialect.recognises(record, origin):
                    batch.events += dialect.events(record, origin)
                    break
