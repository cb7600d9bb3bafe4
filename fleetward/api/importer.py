"""Writes imported runs to the store: through the daemon if one is running, or else directly."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

import orjson

from fleetward_core.client import DaemonClient, Row
from fleetward_core.errors import FleetwardError
from fleetward_core.events import Origin, TelemetryEvent
from fleetward_core.incidents import Incident, StateInterval
from fleetward_core.records import Batch, Log, MetricPoint, Span
from fleetward_store.writer import Writer

_GROUP_BYTES = 4 * 2**20
_GROUP_RECORDS = 4000

_Item = TypeVar("_Item")


def import_documents(target: "DaemonClient | Importer", documents: Iterable[bytes]) -> int:
    """Returns how many records were new."""
    groups = grouped(documents, len, _GROUP_BYTES)
    return sum(target.import_documents(group)["new"] for group in groups)


def import_states(target: "DaemonClient | Importer", states: Iterable[StateInterval]) -> None:
    """The states must be in the order of their instances, since each one's go together."""
    by_instance = (list(own) for _, own in groupby(states, attrgetter("instance")))
    for group in grouped(by_instance, len, _GROUP_RECORDS):
        target.add_past_states([state for own in group for state in own])


def grouped(
    items: Iterable[_Item], size: Callable[[_Item], int], limit: int
) -> Iterator[list[_Item]]:
    group: list[_Item] = []
    total = 0
    for item in items:
        group.append(item)
        total += size(item)
        if total >= limit:
            yield group
            group, total = [], 0
    if group:
        yield group


class Importer:
    """Writes imported batches, incidents and states, in the process that has the store open."""

    def __init__(
        self,
        writer: Writer,
        add_past: Callable[[Sequence[Incident]], int],
        add_past_states: Callable[[Sequence[StateInterval]], None],
    ) -> None:
        self.write, self.types = writer.write, writer.types
        self.add_past = add_past
        self.add_past_states = add_past_states

    def import_documents(self, documents: list[bytes]) -> Row:
        """Stores batches that are encoded as JSON, one to a document."""
        try:
            batches = [_batch_of(orjson.loads(document)) for document in documents]
        except (ValueError, TypeError, KeyError) as error:
            raise FleetwardError(
                f"the daemon cannot read this import ({error}); restart it if it is older"
            ) from error
        merged = Batch()
        for batch in batches:
            merged.extend(batch)
        return {"new": self.write(merged)}


def _batch_of(rows: Row) -> Batch:
    return Batch(
        [Span(**row) for row in rows["spans"]],
        [Log(**row) for row in rows["logs"]],
        [MetricPoint(**row) for row in rows["metrics"]],
        [TelemetryEvent(**row | {"origin": Origin.IMPORT}) for row in rows["events"]],
    )
