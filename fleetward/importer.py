"""Stores documents of past runs. The daemon does it while it has the store, else the command."""

import threading

from fleetward_collector.history import decode_documents
from fleetward_collector.mapper import Mapper
from fleetward_core.client import Row
from fleetward_store.writer import Writer


class Importer:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._mapper = Mapper()
        self._lock = threading.Lock()

    def import_documents(self, documents: list[bytes]) -> Row:
        with self._lock:
            batch, problems = decode_documents(documents, self._mapper)
            return {
                "records": len(batch.records),
                "new": self._writer.write(batch),
                "instances": sorted({event.instance for event in batch.events}),
                "problems": list(problems.items()),
            }
