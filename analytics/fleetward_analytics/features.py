"""Features at (instance, time) points. The live loop passes one tick, and replay all of them."""

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_analytics.timeline import activity_at, build_timeline, pane_is_read_at
from fleetward_core.events import Phase
from fleetward_core.settings import Detect
from fleetward_core.vocabulary import MID_TURN, Activity

WINDOW_S = 300
PROGRESSING_S = 60  # an instance is progressing for this long after new work

_COUNTS = ("stale_calls", "cycle_repeats", "failure_repeats")
_TOTALS = ("total_busy_s", "total_known_s", "total_work")

_now = pl.col("now")


def compute_features(events: pl.DataFrame, points: pl.DataFrame, limits: Detect) -> pl.DataFrame:
    """`points` has the columns `instance` and `now`. Only events received by `now` count."""
    timeline = build_timeline(events, limits)
    points = points.sort("instance", "now")
    earlier = _as_at(points.with_columns(now=_now - WINDOW_S), timeline).select(
        pl.col(_TOTALS).fill_null(0).name.prefix("earlier_")
    )
    return (
        _as_at(points, timeline)
        .hstack(earlier)
        .filter(pl.col("received_at").is_not_null())
        .with_columns(
            pl.col(_COUNTS).fill_null(0),
            activity=activity_at(_now),
            in_pane=pane_is_read_at(_now),
            polling=pl.col("polling").fill_null(False),
            unbound=(_now - pl.col("unbound_at") < limits.forget_s).fill_null(False),
        )
        .pipe(_with_waits)
        .pipe(_with_window)
    )


def _as_at(points: pl.DataFrame, timeline: pl.DataFrame) -> pl.DataFrame:
    """The last row before each point, with its running totals brought up to that point."""
    since = _now - pl.col("received_at")
    return points.join_asof(
        timeline, left_on="now", right_on="received_at", by="instance", check_sortedness=False
    ).with_columns(
        total_busy_s=pl.col("total_busy_s") + since * is_one_of("activity", *MID_TURN),
        total_known_s=pl.col("total_known_s") + since * ~is_one_of("activity", Activity.UNKNOWN),
    )


def _with_waits(features: pl.DataFrame) -> pl.DataFrame:
    in_pane = pl.col("in_pane")
    mid_turn = is_one_of("activity", *MID_TURN)
    on_tool = (in_pane & pl.col("pane_tool")) | is_one_of("told_phase", Phase.TOOL)
    progress_at = pl.max_horizontal("work_at", "turn_started_at")
    return features.with_columns(
        mid_turn=mid_turn,
        maybe_mid_turn=mid_turn | is_one_of("activity", Activity.UNKNOWN),
        on_tool=on_tool,
        on_model=~on_tool & ~is_one_of("told_phase", Phase.UNKNOWN),
        on_purpose=((in_pane & pl.col("pane_wait")) | pl.col("told_wait")).fill_null(False),
        provider_failing=(pl.col("refused_at") >= pl.col("step_at")).fill_null(False),
        progress_at=progress_at,
        without_work_s=_now - progress_at,
        without_step_s=_now - pl.col("step_at"),
        without_life_s=_now - pl.max_horizontal("step_at", "life_at"),
        activity_s=_now - pl.col("activity_since"),
    )


def _with_window(features: pl.DataFrame) -> pl.DataFrame:
    def in_window(total: str) -> pl.Expr:
        return pl.col(total) - pl.col(f"earlier_{total}")

    busy_s, known_s = in_window("total_busy_s"), in_window("total_known_s")
    # With calls to go by, a changing screen proves nothing: a loop changes it too.
    has_calls = pl.col("last_tool").is_not_null()
    news_at = pl.max_horizontal("work_at", "life_at", pl.when(~has_calls).then("output_at"))
    stale = (pl.col("stale_calls") > 0) | (pl.col("failure_repeats") > 0)
    news_at = pl.when(stale).then("work_at").otherwise(news_at)
    return features.with_columns(
        busy_ratio=pl.when(known_s > 0).then((busy_s / known_s).clip(0, 1)),
        # How many times its usual gap the instance now takes for each piece of new work.
        slowdown=busy_s / (in_window("total_work") + 1) / pl.col("usual_gap_s").clip(1),
        progressing=(pl.col("maybe_mid_turn") & (_now - news_at < PROGRESSING_S)).fill_null(False),
    )
