"""Computes the timeline's columns that date the start of a fault. No threshold reads them.

The timers that detectors read restart after a gap in our watching, so that the gap raises no
alarm. These columns do not, so a fault that began before the gap is dated before it.
"""

import polars as pl

from fleetward_analytics.column_plan import ColumnPlan, planned
from fleetward_analytics.frames import is_answer, is_kind
from fleetward_analytics.scans import carried, filled, latest_time, previous, scan
from fleetward_core.events import EventKind
from fleetward_core.vocabulary import Activity

_SLOW = 2  # times as long as usual


@planned
def with_onsets(timeline: ColumnPlan) -> ColumnPlan:
    """Adds `shown_since` for the pane's activity, `own_step_at` and `slow_since`."""
    pane = pl.col("pane_activity")
    timeline = scan(timeline, known_pane=filled(pl.when(pane != Activity.UNKNOWN.value).then(pane)))
    pane_changed = pl.col("known_pane").ne_missing(previous(timeline, "known_pane"))
    is_step = pl.col("step_at").ne_missing(previous(timeline, "step_at"))
    is_own = ~is_kind(EventKind.BLIND) & (pane_changed | ~is_kind(EventKind.ACTIVITY))
    is_slow = (pl.col("recent_token_s") > _SLOW * pl.col("usual_token_s")).fill_null(False)
    timeline = scan(
        timeline,
        shown_since=latest_time(pane_changed),
        own_step_at=latest_time(is_step & is_own),
        answers_slowly=carried(is_answer() | pl.col("new_task"), is_slow),
    )
    slowly = pl.col("answers_slowly")
    changes = slowly.ne_missing(previous(timeline, "answers_slowly"))
    return scan(timeline, slow_since=carried(changes, pl.when(slowly).then("recent_began_at")))
