"""Computes the feature frame: a row for each run and time, from snapshots of the runs' states.

The daemon asks for one tick, and replay for all of them.
"""

import polars as pl

from fleetward_analytics import window
from fleetward_analytics.cohorts import FALLBACKS, cohort_baselines, cohort_keys, peers_at
from fleetward_analytics.fleet_cost import daily_cost_at
from fleetward_analytics.frames import is_one_of, with_steps
from fleetward_analytics.snapshots import Recording
from fleetward_analytics.state.pane import PANE_STALE_S
from fleetward_analytics.state.totals import PROGRESSING_S, WINDOW_S
from fleetward_analytics.state.turn import ACTIVITY_OF_PHASE
from fleetward_core.events import Phase
from fleetward_core.vocabulary import MID_TURN, Activity

CATCH_UP_S = 30  # one heartbeat of the pane watcher, and time for an exporter to try again
_UNBOUND_FOR_S = 3600  # longer than any evidence is kept for
_LATE_S = 5  # an event up to this long before the end of a gap still counts as current
_MISSED_BEATS = 3
_QUICK_CALL_S = 30
_BEAT_SLACK_S = 10

_now = pl.col("now")


def compute_features(recording: Recording) -> pl.DataFrame:
    points = recording.snapshots.points
    rows = recording.snapshots.at(points)
    peers = peers_at(points["now"], recording.summaries)
    fleet_cost = daily_cost_at(recording.costs, points["now"])
    return features_of(rows.hstack([fleet_cost]), cohort_baselines(cohort_keys(rows), peers))


def features_of(rows: pl.DataFrame, of_cohorts: pl.DataFrame) -> pl.DataFrame:
    return with_steps(rows.hstack(of_cohorts), *_STEPS)


def _pane_is_read() -> pl.Expr:
    """As `Pane.activity_at`, for a time after the last event."""
    checked_at = pl.when(is_one_of("shown", Activity.EXITED)).then("seen_at").otherwise(_now)
    is_fresh = checked_at - pl.col("pane_at") < PANE_STALE_S
    return (is_fresh & (pl.col("pane_activity") == pl.col("shown"))).fill_null(False)


def _dead_for_s() -> pl.Expr:
    """How long its heartbeats have said that the instance is dead, or null if they do not."""
    has_ended = is_one_of("told_phase", Phase.ENDED)
    due_at = pl.col("beat_awaited_since") + _MISSED_BEATS * pl.col("beat_s") + _BEAT_SLACK_S
    return (
        pl.when(pl.col("was_terminated") | pl.col("in_pane"))
        .then(None)
        .when(has_ended & pl.col("exit_error").is_not_null())
        .then(_now - pl.col("beat_at"))
        .when(~has_ended & (_now > due_at))
        .then(_now - due_at)
    )


def _activity() -> pl.Expr:
    """The activity that the pane shows, if it is readable, or else what the telemetry implies."""
    told = pl.col("told_activity")
    # A dead process is not at work, whatever it last said.
    is_known = pl.col("dead_for_s").is_null() | is_one_of("told_activity", Activity.EXITED)
    unknown = pl.lit(Activity.UNKNOWN.value)
    return pl.when("in_pane").then("shown").when(is_known).then(told).otherwise(unknown)


def _still_stands(time: str) -> pl.Expr:
    return (pl.col(time) >= pl.max_horizontal("resumed_at", "work_at")).fill_null(False)


def _is_catching_up() -> pl.Expr:
    """Whether a gap in our watching has just ended, and its telemetry may yet arrive."""
    blind_at = pl.col("blind_at")
    # A working pane does not show whether the work is a loop.
    heard_at = pl.max_horizontal("told_at", pl.when(~pl.col("mid_turn")).then("pane_at"), 0)
    return (_now - blind_at < CATCH_UP_S) & (heard_at < blind_at - _LATE_S)


def _is_progressing() -> pl.Expr:
    # With calls to go by, a changing screen proves nothing: a loop changes it too.
    has_calls = pl.col("last_tool").is_not_null()
    news_at = pl.max_horizontal("work_at", "life_at", pl.when(~has_calls).then("output_at"))
    stale = (pl.col("stale_calls") > 0) | (pl.col("failure_repeats") > 0)
    news_at = pl.when(stale).then("work_at").otherwise(news_at)
    by_itself = pl.col("maybe_mid_turn") & (_now - news_at < PROGRESSING_S)
    by_child = (pl.col("open_children") > 0) & (_now - pl.col("child_work_at") < PROGRESSING_S)
    return (by_itself | by_child).fill_null(False)


def _times_usual(period: str) -> pl.Expr:
    """How much longer answers take than usual, beyond what their length or the context explains."""
    return pl.min_horizontal(
        pl.col(f"{period}_{name}") / pl.col(f"usual_{name}") for name in ("token_s", "read_token_s")
    )


def _is_on_person() -> pl.Expr:
    """Whether a call that nobody sees has been open for longer than it can run."""
    longest_s = pl.when("open_is_quick").then(_QUICK_CALL_S).otherwise("open_timeout_s")
    is_unseen = pl.col("may_need_permission") & ~(pl.col("is_watched") | pl.col("on_children"))
    return (is_unseen & _mid_turn & (pl.col("without_step_s") > longest_s)).fill_null(False)


def _waiting_for() -> pl.Expr:
    return (
        pl.when(is_one_of("activity", Activity.DIALOG))
        .then(pl.lit("a person"))
        .when("on_person")
        .then("a person to allow or answer " + pl.col("open_tool").fill_null("a tool"))
        .when(pl.col("waits_on").is_not_null())
        .then("waits_on")
        .when("on_children")
        .then(pl.lit("a sub-agent"))
        .when(~pl.col("mid_turn"))
        .then(None)
        .when(is_one_of("activity", Activity.RETRYING) | pl.col("provider_failing"))
        .then(pl.lit("the provider"))
        .when(pl.col("open_tool").is_not_null())
        .then("the tool " + pl.col("open_tool"))
        .when(pl.col("in_pane") & pl.col("on_tool"))
        .then(pl.lit("a tool"))
        .when(pl.col("on_model"))
        .then(pl.lit("the model"))
    )


_in_pane, _is_dead = pl.col("in_pane"), pl.col("dead_for_s").is_not_null()
_shows_error = _in_pane & pl.col("pane_detail").is_not_null()
_mid_turn = is_one_of("activity", *MID_TURN)
_on_tool = (_in_pane & pl.col("pane_tool")) | is_one_of("told_phase", Phase.TOOL)
_on_children = (pl.col("open_children") > 0) & ~is_one_of("told_phase", Phase.MODEL)
_progress_at = pl.max_horizontal("work_at", "turn_started_at")
# An exit or a death shows that a wait is over, even if nothing said so.
_waits_on = pl.when(~(_is_dead | is_one_of("activity", Activity.EXITED))).then("waits_on")

# Each step may read the columns of the steps before it.
_STEPS = (
    {
        **window.SECONDS,
        **window.COUNTS,
        **FALLBACKS,
        "in_pane": _pane_is_read(),
        # Unlike `in_pane`, this also holds for the sub-agents of the run that the pane shows.
        "is_watched": (_now - pl.col("read_at") < PANE_STALE_S).fill_null(False),
        "told_activity": pl.col("told_phase")
        .replace_strict(ACTIVITY_OF_PHASE, default=None, return_dtype=pl.String)
        .fill_null(Activity.UNKNOWN.value),
        "unbound": (_now - pl.col("unbound_at") < _UNBOUND_FOR_S).fill_null(False),
        "was_terminated": (pl.col("terminated_at") >= pl.col("resumed_at")).fill_null(False),
        # The call that was under way still ends, so one piece of work is not a resume.
        "is_paused": (pl.col("paused_at") >= pl.col("resumed_at")).fill_null(False)
        & (pl.col("work_since_pause") <= 1),
        "said_blocked": _still_stands("blocked_at"),
        "has_asked": _still_stands("asked_at"),
        "provider_failing": (pl.col("refused_at") >= pl.col("step_at")).fill_null(False),
        "on_children": _on_children,
        "context_share": pl.col("context_tokens") / pl.col("context_window"),
        "run_cost_per_hour": pl.col("recent_cost_usd")
        * (_now - pl.col("spent_at") < WINDOW_S)
        * (3600 / WINDOW_S),
        "progress_at": _progress_at,
        "without_work_s": _now - _progress_at,
        "without_step_s": _now - pl.col("step_at"),
        "without_life_s": _now - pl.max_horizontal("step_at", "life_at"),
        "activity_s": _now - pl.col("activity_since"),
    },
    {
        **window.RATIOS,
        "dead_for_s": _dead_for_s(),
        "on_tool": _on_tool,
        "has_error": _shows_error | pl.col("error_at").is_not_null(),
        "error": pl.coalesce(pl.when(_shows_error).then("pane_detail"), "told_error"),
        "error_status": pl.coalesce(pl.when(_in_pane).then("pane_status"), "told_status"),
        "on_model": ~(_on_tool | pl.col("on_children") | is_one_of("told_phase", Phase.UNKNOWN)),
        "expected_work_per_hour": 3600 / pl.col("usual_work_gap_s").clip(0.1),
        "slowdown": _times_usual("recent"),
        "lasting_slowdown": _times_usual("steady"),
    },
    {"activity": _activity(), "busy_ratio": pl.when(_is_dead).then(0.0).otherwise("busy_ratio")},
    {
        "waits_on": _waits_on,
        "mid_turn": _mid_turn,
        "on_person": _is_on_person(),
        "maybe_mid_turn": _mid_turn | (is_one_of("activity", Activity.UNKNOWN) & ~_is_dead),
    },
    {
        "on_purpose": (_in_pane & pl.col("pane_wait"))
        | pl.col("told_wait")
        | pl.col("waits_on").is_not_null()
        | pl.col("on_children"),
        "catching_up": _is_catching_up(),
        "progressing": _is_progressing(),
        "waiting_for": _waiting_for(),
    },
)
