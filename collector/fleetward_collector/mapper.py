"""Maps a batch's spans and log records to events, using the dialect that recognises each."""

from collections.abc import Callable, Iterator, Sequence

from fleetward_collector.clients import CLIENTS
from fleetward_collector.conversation_index import ConversationIndex
from fleetward_collector.deduplicator import Deduplicator
from fleetward_collector.dialects.base import Dialect
from fleetward_collector.dialects.signals import SignalDialect
from fleetward_collector.dialects.steps import StepDialect
from fleetward_collector.excerpts import shorten_content
from fleetward_collector.frameworks.genai import GenAiDialect
from fleetward_collector.panes.dialect import PaneDialect
from fleetward_collector.prices import Prices
from fleetward_core.events import EventKind, Origin, TelemetryEvent
from fleetward_core.home import Home
from fleetward_core.records import Attributes, Batch, Log, Span
from fleetward_core.vocabulary import BINDING_ATTRIBUTE

_OF_A_PANE, _MODEL_CALL = (Origin.PANE, Origin.BOUND), EventKind.MODEL_CALL


def _raise(error: Exception) -> None:
    raise error


class Mapper:
    """Runs the dialects. They keep state between batches, so use one mapper for each stream."""

    def __init__(self, extra_dialects: Sequence[type[Dialect]] = (), excerpts: bool = True) -> None:
        """Detection reads no `excerpts`, so events that will not be stored can do without."""
        self._makes_excerpts = excerpts
        # The first to recognise a record maps it. Clients come before GenAiDialect, because their
        # spans repeat their logs under its attribute names.
        dialects: list[type[Dialect]] = [
            PaneDialect,
            StepDialect,
            SignalDialect,
            *extra_dialects,
            *(client.dialect for client in CLIENTS if client.dialect),
            GenAiDialect,
        ]
        self._dialects = [dialect() for dialect in dialects]
        self._deduplicator = Deduplicator()
        self.conversations = ConversationIndex()
        self._prices = Prices(Home.locate())

    def map_history(self, batch: Batch) -> None:
        """Maps imported records, treating each as received at the moment it occurred."""
        self.map(batch, None, lambda _: Origin.IMPORT)

    def map(
        self,
        batch: Batch,
        received_at: float | None,
        origin_of: Callable[[Attributes], Origin],
        on_error: Callable[[Exception], None] = _raise,
        may_claim: bool = True,
    ) -> set[Origin]:
        """Returns where the records came from. With `on_error`, a failure skips one record."""
        origins: dict[int, Origin] = {}
        for record in batch.records:
            record.received_at = received_at or record.occurred_at
            record.occurred_at = record.occurred_at or record.received_at
            if id(record.resource) not in origins:
                origins[id(record.resource)] = origin_of(record.resource)
                record.resource.pop(BINDING_ATTRIBUTE, None)
            record.attributes.pop(BINDING_ATTRIBUTE, None)  # a client may copy it to each record

        for dialect in self._dialects:
            dialect.preview(batch)
        records: list[Span | Log] = [*batch.spans, *batch.logs]
        events: list[TelemetryEvent] = []
        for record in records:
            try:
                events += self._events(record, origins[id(record.resource)], may_claim)
            except Exception as error:
                on_error(error)
        # In a loop of its own, for the same reason as `work_out_together`.
        for event in events:
            try:
                self._shorten(event)
                batch.events.append(event)
            except Exception as error:
                on_error(error)
        return set(origins.values())

    def _shorten(self, event: TelemetryEvent) -> None:
        if not self._makes_excerpts:
            event.input_text = event.output_text = None
        elif event.input_text is not None or event.output_text is not None:
            shorten_content(event)

    def _events(
        self, record: Span | Log, origin: Origin, may_claim: bool
    ) -> Iterator[TelemetryEvent]:
        for dialect in self._dialects:
            if dialect.recognises(record, origin):
                break
        else:
            return
        for event in dialect.events(record, origin):
            if dialect.needs_deduplication:
                if self._deduplicator.is_left_to_transcript(event, record.scope):
                    continue
                self._deduplicator.merge(event, record.scope)
            if event.kind == _MODEL_CALL:
                self._prices.complete(event)
            if dialect.needs_deduplication or origin in _OF_A_PANE:
                yield from self.conversations.assign(event, may_claim)
            else:
                yield event
