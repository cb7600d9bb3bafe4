"""Implements `fleetward.features()`, which gives past runs' features as a polars frame."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from fleetward.config import load_settings
from fleetward.integrations import LOG_FORMATS
from fleetward_core.home import Home
from fleetward_models.detectors.public_columns import public_features
from fleetward_models.forests.registry import ActiveModel, ModelRegistry
from fleetward_models.replay.history import load_history

_Path = str | os.PathLike[str]


def features(paths: _Path | Iterable[_Path], *, all_runs: bool = False) -> pl.DataFrame:
    """One row for each instance and tick of the runs in these files or folders.

    The row is that of the instance's main run. `all_runs` adds one for each other open run, such
    as a sub-agent's.

    It uses the settings and the model that the commands would. A part of a file that cannot be
    read gives a warning; a missing file raises `FleetwardError`.
    """
    home = Home.locate()
    history = load_history(
        [Path(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)], LOG_FORMATS
    )
    for problem in history.problems:
        warnings.warn(problem, stacklevel=2)
    rows = history.features(load_settings(home)).filter(
        ~pl.col("is_past") if all_runs else "is_main"
    )
    return public_features(ActiveModel(ModelRegistry.of(home))().score(rows))
