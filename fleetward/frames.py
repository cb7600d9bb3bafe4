"""Implements `fleetward.features()`, which gives past runs' features as a polars frame."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from fleetward.config import load_settings
from fleetward.integrations import LOG_FORMATS
from fleetward_analytics.frames import moment
from fleetward_core.home import Home
from fleetward_models.forests.registry import ActiveModel, ModelRegistry
from fleetward_models.replay.history import load_history

# These columns are public, and the manual describes them. Other features may change.
_COLUMNS = (
    "client", "model", "role", "task_type", "activity", "score", "drivers",
    "busy_ratio", "productive_ratio", "idle_ratio", "without_life_s", "without_work_s",
    "window_messages_in", "window_messages_out", "window_tool_calls", "window_tool_failures",
    "window_shell_calls", "window_edit_calls", "window_read_calls", "window_other_calls",
    "window_output_size", "error_rate", "failure_repeats",
    "repeated_share", "repeated_call_share", "repeated_result_share", "stale_calls",
    "recent_wait_s", "usual_wait_s", "usual_tool_s", "slowdown",
    "work_per_hour", "expected_work_per_hour", "task_work_per_hour",
    "tokens_per_hour", "cost_per_hour", "checkpoints_per_hour",
    "run", "parent_run", "waiting_for", "run_tokens", "run_cost_usd", "run_cost_per_hour",
    "context_tokens", "context_share",
)  # fmt: skip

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
    scored = ActiveModel(ModelRegistry.of(home))().score(rows)
    return scored.select(
        "instance", moment("now").dt.replace_time_zone("UTC").alias("time"), *_COLUMNS
    )
