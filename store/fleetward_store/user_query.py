"""Runs a user's SQL as one read-only SELECT, with limits on its time and its result's size."""

import re
import threading

import duckdb
import pyarrow as pa

from fleetward_core.errors import FleetwardError
from fleetward_store.database import Cursor, Database

TIME_LIMIT_S = 30.0
MAX_RESULT_BYTES = 256 * 2**20


def run_query(database: Database, sql: str, time_limit_s: float = TIME_LIMIT_S) -> pa.Table:
    # Only for the tables that it names, so that other queries never wait for the archive.
    named = [table for table in database.tables if re.search(rf"\b{table}\b", sql, re.IGNORECASE)]
    with database.snapshot(whole=named) as cursor:
        timer = threading.Timer(time_limit_s, cursor.interrupt)
        timer.start()
        try:
            statements = cursor.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise FleetwardError("a query must be one SELECT statement")
            return _bounded_result(cursor, sql)
        except (duckdb.Error, OSError) as error:  # Arrow reports a fault in mid-stream as OSError
            if timer.finished.is_set():
                raise FleetwardError(f"the query was stopped after {time_limit_s:g} s") from error
            raise FleetwardError(" ".join(str(error).partition("\n\n")[0].split())) from error
        finally:
            timer.cancel()


def _bounded_result(cursor: Cursor, sql: str) -> pa.Table:
    reader = cursor.sql(sql).to_arrow_reader(batch_size=8192)
    batches, size = [], 0
    for batch in reader:
        batches.append(batch)
        size += batch.nbytes
        if size > MAX_RESULT_BYTES:
            raise FleetwardError(f"the result is over {MAX_RESULT_BYTES >> 20} MiB; add a LIMIT")
    return pa.Table.from_batches(batches, reader.schema)
