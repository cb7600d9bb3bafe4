"""Computes the detectors' features for given instances at given times, from the timeline.

The daemon asks for one tick, and replay for all of them.
"""

from collections.abc import Iterable, Iterator

import polars as pl

from fleetward_analytics.cohorts import Peers, peers_at, sound_samples, summarise, with_fallbacks
from fleetward_analytics.column_plan import ColumnPlan, planned
from fleetward_analytics.frames import is_one_of
from fleetward_analytics.timeline import activity_at, pane_is_read_at
from fleetward_analytics.totals import PROGRESSING_S, WINDOW_S, brought_up_to_now, window_figures
from fleetward_core.events import Phase
from fleetward_core.vocabulary import MID_TURN, Activity

_UNBOUND_FOR_S = 3600  # longer than any evidence is kept for
CATCH_UP_S = 30  # one heartbeat of the pane watcher, and time for an exporter to try again
_LATE_S = 5  # an event up to this long before the end of a gap still counts as current
_COUNTS = ("stale_calls", "fresh_calls", "cycle_repeats", "failure_repeats")

_now = pl.col("now")


def compute_features(timeline: pl.DataFrame, points: pl.DataFrame) -> pl.DataFrame:
    """`points` has the columns `instance` and `now`. Only events received by `now` count."""
    [features] = features_in_batches(timeline, [points])
    return features


def features_in_batches(
    timeline: pl.DataFrame, batches: Iterable[pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    totals, summaries = totals_of(timeline), summarise(sound_samples(timeline))
    for points in batches:
        yield features_of(timeline, totals, peers_at(points["now"], summaries), points)


def totals_of(timeline: pl.DataFrame) -> pl.DataFrame:
    return timeline.select("instance", "received_at", "activity", "work_at", "^total_.*$")


def features_of(
    rows: pl.DataFrame, totals: pl.DataFrame, peers: Peers, points: pl.DataFrame
) -> pl.DataFrame:
    """Computes the features at `points`. `rows` need only hold the last row before each point."""
    points = points.sort("instance", "now")
    current = _as_at(points, rows)
    earlier = _as_at(points.with_columns(now=_now - WINDOW_S), totals)
    return (
        current.hstack(window_figures(current, earlier))
        .filter(pl.col("received_at").is_not_null())
        .pipe(with_fallbacks, peers)
        .pipe(_as_of_now)
    )


@planned
def _as_of_now(features: ColumnPlan) -> ColumnPlan:
    return (
        features.with_columns(
            pl.col(_COUNTS).fill_null(0),
            activity=activity_at(_now),
            in_pane=pane_is_read_at(_now),
            unbound=(_now - pl.col("unbound_at") < _UNBOUND_FOR_S).fill_null(False),
            polling=pl.col("polling").fill_null(False),
        )
        .pipe(_with_waits)
        .pipe(_with_progress)
    )


def _as_at(points: pl.DataFrame, timeline: pl.DataFrame) -> pl.DataFrame:
    """The last row before each point."""
    return points.join_asof(
        timeline, left_on="now", right_on="received_at", by="instance", check_sortedness=False
    ).pipe(brought_up_to_now)


def _with_waits(features: ColumnPlan) -> ColumnPlan:
    in_pane = pl.col("in_pane")
    mid_turn = is_one_of("activity", *MID_TURN)
    on_tool = (in_pane & pl.col("pane_tool")) | is_one_of("told_phase", Phase.TOOL)
    progress_at = pl.max_horizontal("work_at", "turn_started_at")
    # New work, or an exit, shows that a wait is over even if nothing said so.
    still_waits = (pl.col("waits_since") >= pl.col("work_at").fill_null(0)) & ~is_one_of(
        "activity", Activity.EXITED
    )
    waits_on = pl.when(still_waits).then("waits_on")
    return features.with_columns(
        waits_on=waits_on,
        said_blocked=_still_stands("blocked_at"),
        # The call that was under way still ends, so one piece of work is not a resume.
        is_paused=(pl.col("paused_at") >= pl.col("resumed_at")).fill_null(False)
        & (pl.col("work_since_pause") <= 1),
        has_asked=_still_stands("asked_at"),
        was_terminated=(pl.col("terminated_at") >= pl.col("resumed_at")).fill_null(False),
        mid_turn=mid_turn,
        maybe_mid_turn=mid_turn | is_one_of("activity", Activity.UNKNOWN),
        on_tool=on_tool,
        on_model=~on_tool & ~is_one_of("told_phase", Phase.UNKNOWN),
        on_purpose=(
            (in_pane & pl.col("pane_wait")) | pl.col("told_wait") | waits_on.is_not_null()
        ).fill_null(False),
        provider_failing=(pl.col("refused_at") >= pl.col("step_at")).fill_null(False),
        progress_at=progress_at,
        without_work_s=_now - progress_at,
        without_step_s=_now - pl.col("step_at"),
        without_life_s=_now - pl.max_horizontal("step_at", "life_at"),
        activity_s=_now - pl.col("activity_since"),
        catching_up=_is_catching_up(mid_turn),
    )


def _is_catching_up(mid_turn: pl.Expr) -> pl.Expr:
    """Whether a gap in our watching has just ended, and its telemetry may yet arrive."""
    blind_at = pl.col("blind_at")
    # A working pane does not show whether the work is a loop.
    heard_at = pl.max_horizontal("told_at", pl.when(~mid_turn).then("pane_at"), 0)
    return ((_now - blind_at < CATCH_UP_S) & (heard_at < blind_at - _LATE_S)).fill_null(False)


def _still_stands(time: str) -> pl.Expr:
    return (pl.col(time) >= pl.max_horizontal("resumed_at", "work_at")).fill_null(False)


def _with_progress(features: ColumnPlan) -> ColumnPlan:
    # With calls to go by, a changing screen proves nothing: a loop changes it too.
    has_calls = pl.col("last_tool").is_not_null()
    news_at = pl.max_horizontal("work_at", "life_at", pl.when(~has_calls).then("output_at"))
    stale = (pl.col("stale_calls") > 0) | (pl.col("failure_repeats") > 0)
    news_at = pl.when(stale).then("work_at").otherwise(news_at)
    return features.with_columns(
        progressing=(pl.col("maybe_mid_turn") & (_now - news_at < PROGRESSING_S)).fill_null(False),
        expected_work_per_hour=3600 / pl.col("usual_work_gap_s").clip(0.1),
        slowdown=_times_usual("recent"),
        lasting_slowdown=_times_usual("steady"),
    )


def _times_usual(period: str) -> pl.Expr:
    """How much longer answers take than usual, beyond what their length or the context explains."""
    return pl.min_horizontal(
        pl.col(f"{period}_{name}") / pl.col(f"usual_{name}") for name in ("token_s", "read_token_s")
    )
