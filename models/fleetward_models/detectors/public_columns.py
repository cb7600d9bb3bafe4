"""The columns that `fleetward.features()` returns, and that a custom detector may read."""

import polars as pl

from fleetward_analytics.frames import moment

# These columns are public, and the manual describes them. Other features may change.
PUBLIC_COLUMNS = (
    "client", "model", "role", "task_type", "activity", "score", "drivers",
    "busy_ratio", "productive_ratio", "idle_ratio", "without_life_s", "without_work_s",
    "window_messages_in", "window_messages_out", "window_tool_calls", "window_tool_failures",
    "window_shell_calls", "window_edit_calls", "window_read_calls", "window_other_calls",
    "window_output_size", "error_rate", "failure_repeats",
    "repeated_share", "repeated_call_share", "repeated_result_share", "stale_calls",
    "known_share", "reworded_share", "not_found_share",
    "lasting_failures", "fruitless_calls", "same_edits", "finishes",
    "recent_wait_s", "usual_wait_s", "usual_tool_s", "slowdown", "lasting_slowdown",
    "work_per_hour", "expected_work_per_hour", "task_work_per_hour",
    "tokens_per_hour", "cost_per_hour", "checkpoints_per_hour",
    "run", "parent_run", "waiting_for", "run_tokens", "run_cost_usd", "run_cost_per_hour",
    "context_tokens", "context_share",
)  # fmt: skip


def public_features(scored: pl.DataFrame) -> pl.DataFrame:
    time = moment("now").dt.replace_time_zone("UTC").alias("time")
    return scored.select("instance", time, *PUBLIC_COLUMNS)
