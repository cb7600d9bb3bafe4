"""The one thread that stores telemetry. It commits whatever is waiting as one group."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from queue import Empty, Full, Queue
from typing import Self

from fleetward_core.errors import FleetwardError
from fleetward_core.events import Event
from fleetward_core.records import Batch, Record
from fleetward_store.database import Cursor, Database

_MAX_WAITING = 256
# A record comes again with the same time, but two signals may time one event differently.
_TIME_SLACK_S = {"spans": 0.001, "logs": 0.001, "metrics": 0.001, "events": 60.0}

_Job = tuple[Batch, Future[None]]


class OverloadedError(FleetwardError):
    """Too many batches are waiting. The sender should try again."""


def store_batch(database: Database, batch: Batch) -> int:
    """Commit the rows that are not stored yet, and return how many raw records that was."""
    with database.transaction() as cursor:
        _insert_new(database, cursor, "events", batch.events)
        return (
            _insert_new(database, cursor, "spans", batch.spans)
            + _insert_new(database, cursor, "logs", batch.logs)
            + _insert_new(database, cursor, "metrics", batch.metrics)
        )


def _insert_new(
    database: Database, cursor: Cursor, table: str, rows: Sequence[Record] | Sequence[Event]
) -> int:
    if not rows:
        return 0
    distinct: dict[int, Record | Event] = {}
    for row in rows:
        distinct.setdefault(row.id, row)
    times = [row.occurred_at for row in rows]
    # Bounding the search by time lets DuckDB skip nearly all of the table.
    [(inserted,)] = cursor.execute(
        f"""INSERT INTO {table} BY NAME
            {database.stage(cursor, table, list(distinct.values()))}
            WHERE id NOT IN (
                SELECT id FROM {table} WHERE occurred_at BETWEEN to_timestamp(?) AND to_timestamp(?)
            )""",
        [min(times) - _TIME_SLACK_S[table], max(times) + _TIME_SLACK_S[table]],
    ).fetchall()
    return int(inserted)


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: Queue[_Job] = Queue(_MAX_WAITING)
        self._turn = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="writer")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Commit what is waiting, then stop."""
        self._closing.set()
        self._thread.join()

    def submit(self, batch: Batch) -> Future[None]:
        """The future is done when the batch is committed."""
        committed: Future[None] = Future()
        committed.set_running_or_notify_cancel()  # a sender that hangs up cannot cancel it
        if self._closing.is_set():
            raise OverloadedError("the store is closing")
        try:
            self._waiting.put_nowait((batch, committed))
        except Full:
            raise OverloadedError("the store is behind") from None
        return committed

    def write(self, batch: Batch) -> int:
        """Commit a batch in this thread, and return how many of its records were new."""
        with self._turn:  # two open transactions would not see each other's duplicates
            return store_batch(self._database, batch)

    def _run(self) -> None:
        while not (self._closing.is_set() and self._waiting.empty()):
            try:
                group = [self._waiting.get(timeout=0.2)]
            except Empty:
                continue
            group += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
            self._commit(group)

    def _commit(self, group: list[_Job]) -> None:
        merged = Batch()
        for batch, _ in group:
            merged.extend(batch)
        try:
            self.write(merged)
        except Exception as error:
            if len(group) == 1:
                group[0][1].set_exception(error)
            else:  # one bad batch must not fail its neighbours
                for job in group:
                    self._commit([job])
        else:
            for _, committed in group:
                committed.set_result(None)
