"""Runs a user's SQL as one read-only SELECT, with limits on its time, memory and result."""

import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress

import duckdb
import psutil
import pyarrow as pa

from fleetward_core.errors import FleetwardError
from fleetward_store.database import Cursor, Database
from fleetward_store.memory import LIMIT_BYTES, trim_cache

TIME_LIMIT_S = 30.0
MAX_RESULT_BYTES = 256 * 2**20
# DuckDB's limit is shared with the writer and the decision loop, which need the other half.
MAX_MEMORY_BYTES = LIMIT_BYTES // 2

_CHECK_EVERY_S = 0.02


def run_query(database: Database, sql: str, time_limit_s: float = TIME_LIMIT_S) -> pa.Table:
    # Only for the tables that it names, so that other queries never wait for the archive.
    named = [table for table in database.tables if re.search(rf"\b{table}\b", sql, re.IGNORECASE)]
    with database.snapshot(whole=named) as cursor, closing(cursor.cursor()) as probe:
        watchdog = _Watchdog(cursor, probe, time_limit_s)
        try:
            statements = cursor.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise FleetwardError("a query must be one SELECT statement")
            # Past this, sorts, joins and groups go on in temporary files.
            cursor.execute(f"SET operator_memory_limit = '{MAX_MEMORY_BYTES // 4}B'")
            return watchdog.run(sql)
        except (duckdb.Error, OSError, MemoryError) as error:  # the last two come through Arrow
            cause = " ".join(str(error).partition("\n\n")[0].split())
            if cause.startswith("Out of Memory"):
                cause = _needs_too_much()
            raise FleetwardError(watchdog.reason or cause) from error


class _Watchdog:
    """Interrupts a cursor's query when it takes too much time or memory."""

    def __init__(self, cursor: Cursor, probe: Cursor, time_limit_s: float) -> None:
        """`probe` is a second cursor, since the query's own is busy."""
        self.reason: str | None = None
        self._cursor = cursor
        self._probe = probe
        self._time_limit_s = time_limit_s
        self._began_at = time.monotonic()
        self._process = psutil.Process()
        self._resident_before = self._process.memory_info().rss

    def run(self, sql: str) -> pa.Table:
        """The query gets another thread, as DuckDB would keep Ctrl-C from this one."""
        with ThreadPoolExecutor(1, "query") as pool:
            result = pool.submit(_bounded_result, self._cursor, sql)
            try:
                while not (self.reason or wait([result], _CHECK_EVERY_S).done):
                    with suppress(duckdb.Error):  # a store that has failed ends the query too
                        self.reason = self._passed_limit()
            finally:
                while not result.done():
                    self._cursor.interrupt()
                    wait([result], _CHECK_EVERY_S)
        return result.result()

    def _passed_limit(self) -> str | None:
        if time.monotonic() - self._began_at > self._time_limit_s:
            return f"the query was stopped after {self._time_limit_s:g} s"
        # DuckDB does not count all that it allocates, so the process is measured too.
        growth = self._process.memory_info().rss - self._resident_before
        if max(growth - MAX_RESULT_BYTES, trim_cache(self._probe)) > MAX_MEMORY_BYTES:
            return _needs_too_much()
        return None


def _needs_too_much() -> str:
    return (
        f"the query needs over {MAX_MEMORY_BYTES / 1e6:g} MB of memory; "
        "narrow it, or run it on the files of `fleetward export`"
    )


def _bounded_result(cursor: Cursor, sql: str) -> pa.Table:
    reader = cursor.sql(sql).to_arrow_reader(batch_size=2048)
    batches, size = [], 0
    for batch in reader:
        batches.append(batch)
        size += batch.nbytes
        if size > MAX_RESULT_BYTES:
            raise FleetwardError(f"the result is over {MAX_RESULT_BYTES >> 20} MiB; add a LIMIT")
    return pa.Table.from_batches(batches, reader.schema)
