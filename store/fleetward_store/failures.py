"""Classifies store errors as transient, such as a full disk, or as bugs."""

import duckdb

from fleetward_core.errors import FleetwardError

_TRANSIENT = (
    FleetwardError,  # overload, or a store that is closing or cannot be opened again yet
    OSError,  # the disk, file descriptors, or a timeout
    MemoryError,
    duckdb.OperationalError,  # the same, as DuckDB meets them
    duckdb.FatalException,  # it refuses everything until it is opened again
    duckdb.InterruptException,  # it is being closed
)


def is_transient(error: BaseException) -> bool:
    """Whether the same work may succeed later."""
    is_out_of_threads = isinstance(error, RuntimeError) and "can't start new thread" in str(error)
    return isinstance(error, _TRANSIENT) or is_out_of_threads
