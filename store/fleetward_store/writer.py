"""Writes telemetry to the store from one thread, which commits all waiting batches together."""

import logging
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from operator import eq
from queue import Empty, Full, Queue
from typing import Self

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from fleetward_core.errors import FleetwardError
from fleetward_core.events import TelemetryEvent
from fleetward_core.problems import FailureLog, Problem, cause_of
from fleetward_core.records import Batch, Record
from fleetward_core.settings.intake import StoreSettings
from fleetward_store.archive import RAW_TABLES, scan
from fleetward_store.database import Cursor, Database
from fleetward_store.hashing import hash_content
from fleetward_store.redaction import redact
from fleetward_store.rows import Columns, Rewrite, to_arrow

_MAX_WAITING = 256
_GROUP_BYTES = 4 * 2**20  # a commit takes several times its size in memory
_WORTH_A_COMMIT = 200  # records, which cost about as much as the commit itself
# A duplicate record has the same time, but two signals may time one event differently.
_TIME_SLACK_S = {"spans": 0.001, "logs": 0.001, "metrics": 0.001, "events": 60.0}
# A record with no time gets its arrival time, which is later when it is sent again.
_RETRY_S = 300.0
# These errors are not caused by a batch, so retrying each batch alone would not help.
_STORE_FAULTS = (duckdb.FatalException, duckdb.TransactionException)
_PROBE_AFTER_S = 5
_STALLED_S = 30
_DEFAULTS = StoreSettings()

Prepared = dict[str, pa.Table]  # a batch's rows by table, redacted as they will be stored

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    batch: Batch
    committed: Future[None]
    due: float  # by `time.monotonic`
    size: int


class OverloadedError(FleetwardError):
    """The writer's queue is full, or the store is closing. The sender should try again."""


def rewrites(settings: StoreSettings) -> tuple[Rewrite, ...]:
    """Returns the hashing and redaction steps that every row passes before it is stored."""
    return (hash_content, redact) if settings.content == "hashes" else (redact,)


def prepared(batch: Batch, types: Mapping[str, Columns], settings: StoreSettings) -> Prepared:
    """The slow half of storing a batch. It needs no store, so any process can do it."""
    tables = {}
    for table in ("events", *RAW_TABLES):
        distinct: dict[int, Record | TelemetryEvent] = {}
        for row in getattr(batch, table):
            distinct.setdefault(row.id, row)
        if distinct:
            tables[table] = to_arrow(list(distinct.values()), types[table], rewrites(settings))
    return tables


def store_batch(
    database: Database, batch: Batch | Prepared, settings: StoreSettings = _DEFAULTS
) -> int:
    """Commit the rows that are not stored yet, and return how many raw records that was."""
    tables = prepared(batch, database.tables, settings) if isinstance(batch, Batch) else batch
    with database.transaction() as cursor:
        new = {name: _insert_new(database, cursor, name, rows) for name, rows in tables.items()}
    return sum(new.get(table, 0) for table in RAW_TABLES)


def _insert_new(database: Database, cursor: Cursor, table: str, rows: pa.Table) -> int:
    stored = pa.array(_ids_near(database, cursor, table, rows), pa.int64())
    if len(stored) and len(repeated := stored.filter(pc.is_in(stored, rows["id"]))):
        rows = rows.filter(pc.invert(pc.is_in(rows["id"], repeated)))
    if len(rows):
        # Most of a small insert's time goes to planning, column by column.
        used = [n for n, column in enumerate(rows.columns) if column.null_count < len(rows)]
        staged = database.stage(cursor, table, rows.select(used))
        cursor.execute(f"INSERT INTO {table} BY NAME {staged}")
    return len(rows)


def _ids_near(database: Database, cursor: Cursor, table: str, rows: pa.Table) -> ArrayLike:
    """Returns the stored ids among which any duplicate of these rows must be."""
    times = rows["occurred_at"].to_pylist()
    slack = _TIME_SLACK_S[table]
    untimed = any(map(eq, times, rows["received_at"].to_pylist()))
    first, last = min(times) - (_RETRY_S if untimed else slack), max(times) + slack
    # Bounding the search by time lets DuckDB skip nearly all of the table.
    among = f"WHERE occurred_at BETWEEN to_timestamp({first:f}) AND to_timestamp({last:f})"
    stored = f"SELECT id FROM {table} {among}"
    if table in RAW_TABLES and (files := database.archive.files_at(table, times)):
        stored += f" UNION ALL SELECT id FROM {scan(files)} {among}"
    return cursor.execute(stored).fetchnumpy()["id"]  # as Arrow, it would be planned twice


class Writer:
    """A bounded queue of batches, and the thread that commits them. Duplicate rows are dropped."""

    def __init__(self, database: Database, settings: StoreSettings = _DEFAULTS) -> None:
        self.types = database.tables
        self._database = database
        self._settings = settings
        self._waiting: Queue[_Job] = Queue(_MAX_WAITING)
        self._write_lock = threading.Lock()
        self._submit_lock = threading.Lock()  # so that no batch is queued after the last commit
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="writer")
        self._failure: str | None = None
        self._failed_at = 0.0
        self._busy_since: float | None = None
        self._failure_log = FailureLog(log)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Commit what is waiting, then stop."""
        with self._submit_lock:
            self._closing.set()
        self._thread.join()

    def submit(self, batch: Batch, may_wait_s: float = 0, size: int = 0) -> Future[None]:
        """Queues a batch, and returns a future that is done when the batch is committed.

        The commit may be delayed by up to `may_wait_s`, to share it with other batches. `size` is
        the bytes that the batch came in, if it may be large.
        """
        committed: Future[None] = Future()
        committed.set_running_or_notify_cancel()  # a sender that hangs up cannot cancel it
        with self._submit_lock:
            if self._closing.is_set():
                raise OverloadedError("the store is closing")
            try:
                self._waiting.put_nowait(
                    _Job(batch, committed, time.monotonic() + may_wait_s, size)
                )
            except Full:
                raise OverloadedError("the store is behind") from None
        return committed

    def write(self, batch: Batch | Prepared) -> int:
        """Commit a batch in this thread, and return how many of its records were new."""
        with self._write_lock:  # two open transactions would not see each other's duplicates
            self._busy_since = time.monotonic()
            try:
                return store_batch(self._database, batch, self._settings)
            except BaseException as error:
                self._note_failure(error)
                raise
            finally:
                self._busy_since = None

    def queue_depth(self) -> int:
        return self._waiting.qsize()

    def problems(self) -> list[str | Problem]:
        found: list[str | Problem] = [failure] if (failure := self._failure) else []
        if (since := self._busy_since) and (busy_s := time.monotonic() - since) > _STALLED_S:
            found.append(Problem("telemetry cannot be stored: a write does not return", busy_s))
        if self._waiting.full():
            found.append("telemetry is being refused, as the store is behind")
        return found

    def _note_failure(self, error: BaseException) -> None:
        self._failed_at = time.monotonic()
        self._failure = failure = f"telemetry cannot be stored: {cause_of(error)}"
        self._failure_log.record(failure, error)

    def _probe(self) -> None:
        """Clears a failure by a write of its own, since the senders may have given up."""
        if self._failure and time.monotonic() - self._failed_at > _PROBE_AFTER_S:
            try:
                with self._database.transaction() as cursor:
                    # An UPDATE that changes nothing would not reach the disk.
                    versions = cursor.execute("DELETE FROM schema_version RETURNING *").fetchall()
                    cursor.executemany("INSERT INTO schema_version VALUES (?)", versions)
            except Exception as error:
                self._note_failure(error)
            else:
                self._failure = None

    def _run(self) -> None:
        while not (self._closing.is_set() and self._waiting.empty()):
            self._probe()
            with suppress(Empty):
                self._commit(self._next_group())

    def _next_group(self) -> list[_Job]:
        """Takes what is waiting, and waits for more while the group is small and none is due."""
        group = [job := self._waiting.get(timeout=0.2)]
        records, size, due = len(job.batch.records), job.size, job.due
        with suppress(Empty):
            while size < _GROUP_BYTES and len(group) < _MAX_WAITING:
                linger_s = due - time.monotonic() if records < _WORTH_A_COMMIT else 0
                group.append(job := self._waiting.get(timeout=max(linger_s, 0)))
                records += len(job.batch.records)
                size, due = size + job.size, min(due, job.due)
        return group

    def _commit(self, group: list[_Job]) -> None:
        merged = Batch()
        for job in group:
            merged.extend(job.batch)
        try:
            self.write(merged)
        except BaseException as error:  # a library's panic must not end the thread
            if len(group) == 1 or isinstance(error, _STORE_FAULTS):
                failure = error if isinstance(error, Exception) else RuntimeError(cause_of(error))
                for job in group:
                    job.committed.set_exception(failure)
            else:  # one bad batch must not fail its neighbours
                for job in group:
                    self._commit([job])
        else:
            for job in group:
                job.committed.set_result(None)
