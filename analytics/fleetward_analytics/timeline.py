"""One row for each event, holding all that was known about its instance once it had arrived.

No row depends on a later one, so features at any time are a look-up of the row before that time.
"""

import polars as pl

from fleetward_analytics.baselines import with_baselines
from fleetward_analytics.calls import describe_calls
from fleetward_analytics.frames import (
    by_limits,
    carried,
    is_answer,
    is_kind,
    is_one_of,
    latest_time,
    running_count,
)
from fleetward_analytics.pace import with_recent_pace, with_samples
from fleetward_analytics.signals import is_delivery, tells_of_work, with_signals
from fleetward_analytics.totals import with_totals
from fleetward_core.events import EventKind, Origin, Phase
from fleetward_core.settings import Detect, Settings
from fleetward_core.vocabulary import MID_TURN, Action, Activity, IncidentKind

PANE_STALE_S = 90  # three missed heartbeats of the watcher
_SKEW_TOLERANCE_S = 30  # less than this is an exporter's batching, not a wrong clock

_ACTIVITY_OF_PHASE = {
    Phase.MODEL: Activity.WORKING,
    Phase.TOOL: Activity.WORKING,
    Phase.PROMPT: Activity.AT_PROMPT,
    Phase.ENDED: Activity.EXITED,
}

# By kind and not by origin, which an export loses when it is imported.
_is_ours = is_kind(EventKind.DELIVERY, EventKind.BLIND)
_from_agent = (
    ~_is_ours
    & ~is_kind(
        EventKind.ACTIVITY,
        EventKind.OUTPUT,
        EventKind.TOOL_OUTPUT,
        EventKind.TOOL_BUSY,
        EventKind.STREAMING,
    )
    & ~is_one_of("origin", Origin.PANE)
)
_is_reading = is_kind(EventKind.ACTIVITY)


def build_timeline(events: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Sorted by time within each instance."""
    return pl.concat(_build(part, limits) for limits, part in by_limits(events, settings))


def _build(events: pl.DataFrame, limits: Detect) -> pl.DataFrame:
    return (
        events.sort("instance", "received_at", "occurred_at", maintain_order=True)
        .with_row_index("row")
        .pipe(_with_our_time)
        .pipe(_with_boundaries)
        .pipe(_with_calls, limits)
        .pipe(_with_activity)
        .pipe(_with_progress)
        .pipe(_with_identity)
        .pipe(with_signals)
        .pipe(with_totals)
        .pipe(with_samples)
        .pipe(with_baselines)
        .pipe(with_recent_pace, limits)
    )


def activity_at(time: pl.Expr) -> pl.Expr:
    """What the pane shows, while it is being read and can be; else what the telemetry implies."""
    return (
        pl.when(pane_is_read_at(time))
        .then("pane_activity")
        .otherwise(
            pl.col("told_phase").replace_strict(
                {phase.value: activity.value for phase, activity in _ACTIVITY_OF_PHASE.items()},
                default=Activity.UNKNOWN.value,
                return_dtype=pl.String,
            )
        )
    )


def pane_is_read_at(time: pl.Expr) -> pl.Expr:
    # After an exit the readings stop, and only much later telemetry can mean a new life.
    last_word = pl.when(is_one_of("pane_activity", Activity.EXITED)).then("seen_at").otherwise(time)
    fresh = last_word - pl.col("pane_at") < PANE_STALE_S
    return (fresh & (pl.col("pane_activity") != Activity.UNKNOWN.value)).fill_null(False)


def _with_our_time(events: pl.DataFrame) -> pl.DataFrame:
    """Add `at`: when an event occurred by our clock.

    A wrong clock puts off all of a sender's records, and lateness only some. So the least delay
    that any request has had is the clock's error. Requests from the future are kept apart, or
    one of them would backdate all that follow.
    """
    occurred, received = pl.col("occurred_at"), pl.col("received_at")
    newest = pl.when(_from_agent).then(occurred).max().over("instance", "received_at")
    own_delay = pl.when(_from_agent).then(received - pl.col("newest"))
    delay = pl.col("own_delay").cum_min().over("instance", "is_ahead")
    error = pl.when(pl.col("delay").abs() > _SKEW_TOLERANCE_S).then("delay").otherwise(0)
    return (
        events.with_columns(newest=newest)
        .with_columns(own_delay=own_delay, is_ahead=own_delay < -_SKEW_TOLERANCE_S)
        .with_columns(delay=delay)
        .with_columns(at=pl.min_horizontal(occurred + error, received))
    )


def _with_boundaries(events: pl.DataFrame) -> pl.DataFrame:
    """A task runs from one person's prompt to the next. Our messages cut it into stretches."""
    new_task = is_kind(EventKind.PROMPT) | is_one_of("phase", Phase.ENDED)
    return events.with_columns(
        task=running_count(new_task),
        stretch=running_count(new_task | is_kind(EventKind.NUDGE, EventKind.DELIVERY)),
    )


def _with_calls(events: pl.DataFrame, limits: Detect) -> pl.DataFrame:
    calls = describe_calls(events, limits)
    facts = [name for name in calls.columns if name not in ("row", "is_work")]
    joined = events.join(calls, on="row", how="left", maintain_order="left")
    # A pane's lines stand in for calls only where there is no telemetry to tell them apart.
    shown = is_kind(EventKind.TOOL_OUTPUT) & (running_count(_from_agent) == 0)
    return joined.with_columns(
        pl.col(facts).forward_fill().over("instance", "stretch"),
        is_work=pl.col("is_work").fill_null(False) | shown | tells_of_work(),
    )


def _with_activity(events: pl.DataFrame) -> pl.DataFrame:
    has_phase = _from_agent & pl.col("phase").is_not_null()
    # Signals are batched apart, so the newest event is not always the last to arrive.
    tells_phase = has_phase & (pl.col("at") >= pl.col("told_at"))
    activity = pl.col("activity")
    return (
        events.with_columns(
            seen_at=latest_time(~_is_ours, "received_at"),
            unbound_at=latest_time(is_one_of("origin", Origin.UNBOUND), "received_at"),
            told_at=latest_time(has_phase),
            pane_at=latest_time(_is_reading),
            pane_activity=carried(_is_reading, pl.col("name")),
            pane_tool=carried(_is_reading, pl.col("phase").is_not_null()),
            pane_wait=carried(_is_reading, pl.col("deliberate_wait")),
            pane_detail=carried(_is_reading, pl.col("detail")),
            pane_status=carried(_is_reading, pl.col("status_code")),
            clean_exit=carried(_is_reading, pl.col("ok")),
        )
        .with_columns(
            told_phase=carried(tells_phase, pl.col("phase")),
            open_tool=carried(tells_phase, pl.when(is_kind(EventKind.TOOL_STARTED)).then("name")),
            told_wait=carried(
                tells_phase, is_kind(EventKind.TOOL_STARTED) & pl.col("deliberate_wait")
            ),
        )
        .with_columns(activity=activity_at(pl.col("received_at")))
        .with_columns(changed=activity.ne_missing(activity.shift()).over("instance"))
        .with_columns(activity_since=latest_time(pl.col("changed")))
    )


def _with_progress(events: pl.DataFrame) -> pl.DataFrame:
    """Alive, moving and progressing are three facts: `life_at`, `step_at` and `work_at`."""
    at_rest = ~is_one_of("activity", *MID_TURN, Activity.UNKNOWN)
    was_at_rest = at_rest.shift(fill_value=True).over("instance")
    # Leaving a dialog and our own blindness start the clock again, as a new prompt does.
    starts = (was_at_rest & ~at_rest) | is_kind(EventKind.PROMPT, EventKind.NUDGE, EventKind.BLIND)
    printed = is_kind(EventKind.OUTPUT, EventKind.TOOL_OUTPUT)
    acted = is_kind(
        EventKind.TOOL_STARTED,
        EventKind.TOOL_CALL,
        EventKind.DELIVERY,
        EventKind.CHECKPOINT,
        EventKind.WAIT,
    )
    # Our blindness answers no question and ends no wait: only the agent's going on does.
    mid_turn = is_one_of("activity", *MID_TURN)
    resumes = mid_turn & ~mid_turn.shift(fill_value=False).over("instance") & ~_is_ours
    resumes |= is_kind(EventKind.PROMPT, EventKind.NUDGE)
    status = pl.col("status_code")
    return events.with_columns(starts=starts, resumes=resumes).with_columns(
        resumed_at=latest_time(pl.col("resumes")).fill_null(0),
        turn_started_at=latest_time(pl.col("starts")),
        step_at=latest_time(pl.col("starts") | is_answer() | printed | acted | pl.col("is_work")),
        output_at=latest_time(printed),
        life_at=latest_time(is_kind(EventKind.STREAMING, EventKind.TOOL_BUSY)),
        work_at=latest_time(pl.col("is_work")),
        work_seen_at=latest_time(pl.col("is_work"), "received_at"),
        refused_at=latest_time(status.is_not_null()),
        limited_at=latest_time(status == 429),
        hang_interrupts=running_count(is_delivery(Action.INTERRUPT, IncidentKind.STUCK)),
    )


def _with_identity(events: pl.DataFrame) -> pl.DataFrame:
    """What its peers are known by."""
    own = pl.col("subagent").is_null()
    return events.with_columns(
        pl.col("client", "task_type").forward_fill().over("instance"),
        role=pl.when(own).then("role").forward_fill().over("instance"),
        model=pl.when(own & is_answer()).then("name").forward_fill().over("instance"),
    )
