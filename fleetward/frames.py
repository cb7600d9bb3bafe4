"""Implements `fleetward.query()` and `fleetward.features()`, which give polars frames."""

import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import polars as pl
import pyarrow as pa

from fleetward.config import load_settings
from fleetward.integrations import LOG_FORMATS
from fleetward.store_access import open_queries
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_models.detectors.public_columns import public_features
from fleetward_models.forests.registry import ActiveModel, ModelRegistry
from fleetward_models.replay.history import load_history, stored_history
from fleetward_store.query_result import result_table, seconds_in

_Path = str | os.PathLike[str]


def query(sql: str) -> pl.DataFrame:
    """Runs one SELECT on the store, whether or not a daemon is running.

    A statement that is wrong, or that would change anything, raises `FleetwardError`.
    """
    with open_queries(None) as queries:
        table = result_table(queries.query(sql))
    return pl.DataFrame({name: _series(table[name]) for name in table.column_names})


def _series(column: pa.ChunkedArray) -> pl.Series:
    if pa.types.is_interval(column.type):  # polars has no such type
        lengths = [each and timedelta(seconds=seconds_in(each)) for each in column.to_pylist()]
        return pl.Series(lengths, dtype=pl.Duration)
    if column.type == pa.decimal128(38, 0):  # how DuckDB gives a sum of integers
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    try:
        return pl.Series(column)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise FleetwardError(f"polars has no type for {column.type}; cast it to VARCHAR") from error


def features(
    paths: _Path | Iterable[_Path] | None = None, *, all_runs: bool = False
) -> pl.DataFrame:
    """One row for each instance and tick of the runs in these files or folders, or in the store.

    The row is that of the instance's main run. `all_runs` adds one for each other open run, such
    as a sub-agent's.

    It uses the settings and the model that the commands would. A part of a file that cannot be
    read gives a warning; a missing file raises `FleetwardError`.
    """
    home = Home.locate()
    if paths is None:
        with open_queries(None) as queries:
            history = stored_history(queries.query)
    else:
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        history = load_history([Path(path) for path in given], LOG_FORMATS)
    for problem in history.problems:
        warnings.warn(problem, stacklevel=2)
    rows = history.features(load_settings(home)).filter(
        ~pl.col("is_past") if all_runs else "is_main"
    )
    return public_features(ActiveModel(ModelRegistry.of(home))().score(rows))
