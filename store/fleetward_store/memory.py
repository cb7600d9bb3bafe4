"""Keeps DuckDB's cache small, without limiting what a query may use while it runs.

DuckDB has one limit for both, and keeps every block that it has read or written until it is there.
"""

import threading
from contextlib import suppress

import duckdb

LIMIT_BYTES = 10**9

_CACHE_BYTES = 64 * 2**20
_CACHE_TAGS = "'BASE_TABLE', 'OVERFLOW_STRINGS'"
_changing_limit = threading.Lock()


def trim_cache(connection: duckdb.DuckDBPyConnection) -> int:
    """Evicts cached blocks if there are too many. Returns the bytes that are in use besides."""
    with _changing_limit, connection.cursor() as cursor:
        [(cached, total)] = cursor.execute(
            f"""SELECT sum(memory_usage_bytes) FILTER (tag IN ({_CACHE_TAGS})),
                    sum(memory_usage_bytes) FROM duckdb_memory()"""
        ).fetchall()
        in_use = int(total - cached)
        if cached > 1.5 * _CACHE_BYTES:
            # Lowering the limit is the only way to evict. It fails if running queries need more.
            with suppress(duckdb.OutOfMemoryException):
                cursor.execute(
                    f"SET memory_limit = '{in_use + _CACHE_BYTES}B';"
                    f"SET memory_limit = '{LIMIT_BYTES}B'"
                )
    return in_use
