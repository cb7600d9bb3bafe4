"""Stores past runs. The daemon does it while it has the store, else the command."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import orjson

from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.events import Event, Origin
from fleetward_core.incidents import Incident
from fleetward_core.records import Batch, Log, MetricPoint, Span
from fleetward_store.writer import Writer

_GROUP_BYTES = 4 * 2**20


def in_groups(batches: Iterable[Batch]) -> Iterator[list[bytes]]:
    """Each batch as a line of JSON. A commit for each small file would take most of the time."""
    group: list[bytes] = []
    held = 0
    for batch in batches:
        group.append(orjson.dumps(batch))
        held += len(group[-1])
        if held >= _GROUP_BYTES:
            yield group
            group, held = [], 0
    if group:
        yield group


class Importer:
    def __init__(self, writer: Writer, add_past: Callable[[Sequence[Incident]], int]) -> None:
        self._writer = writer
        self.add_past = add_past

    def import_documents(self, documents: list[bytes]) -> Row:
        """Takes one of the groups that `in_groups` makes."""
        batch = Batch()
        try:
            for rows in map(orjson.loads, documents):
                batch.spans += [Span(**row) for row in rows["spans"]]
                batch.logs += [Log(**row) for row in rows["logs"]]
                batch.metrics += [MetricPoint(**row) for row in rows["metrics"]]
                batch.events += [Event(**row | {"origin": Origin.IMPORT}) for row in rows["events"]]
        except (ValueError, TypeError, KeyError) as error:
            raise FleetwardError(
                f"the daemon cannot read this import ({error}); restart it if it is older"
            ) from error
        return {"new": self._writer.write(batch)}
