"""Builds the timeline: one row for each event, with its instance's whole state after it.

No row depends on a later one, so the features at any time come from the last row before it. In
column names, `told` means reported by telemetry, and `shown` means read from the pane.
"""

import polars as pl

from fleetward_analytics.baselines import with_baselines
from fleetward_analytics.calls import with_calls
from fleetward_analytics.column_plan import ColumnPlan, planned
from fleetward_analytics.frames import by_limits, is_answer, is_kind, is_one_of
from fleetward_analytics.pace import with_recent_pace, with_samples
from fleetward_analytics.rolling_buffer import RollingBuffer
from fleetward_analytics.scans import (
    SCAFFOLDING,
    carried,
    filled,
    in_order,
    last_received,
    latest_time,
    least,
    previous,
    running_count,
    scan,
    with_time_order,
)
from fleetward_analytics.signals import is_checkpoint, is_delivery, with_signals
from fleetward_analytics.totals import with_totals
from fleetward_core.events import EventKind, Origin, Phase
from fleetward_core.settings import DetectSettings, Settings
from fleetward_core.vocabulary import AT_REST, MID_TURN, Action, Activity, IncidentKind

PANE_STALE_S = 90  # three missed heartbeats of the watcher
_SKEW_TOLERANCE_S = 30  # less than this is an exporter's batching, not a wrong clock

_ACTIVITY_OF_PHASE = {
    Phase.MODEL: Activity.WORKING,
    Phase.TOOL: Activity.WORKING,
    Phase.PROMPT: Activity.AT_PROMPT,
    Phase.ENDED: Activity.EXITED,
}

_SIGNS_OF_WORKING = (
    EventKind.PROMPT,
    EventKind.NUDGE,
    EventKind.OUTPUT,
    EventKind.TOOL_OUTPUT,
    EventKind.TOOL_STARTED,
    EventKind.TOOL_CALL,
    EventKind.TOOL_BUSY,
    EventKind.STREAMING,
    EventKind.CHECKPOINT,
    EventKind.WAIT,
)

# Tested by kind, because events lose their origin when an export is imported.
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
    """Builds the timeline of all these events, sorted by time within each instance."""
    parts = by_limits(events, settings)
    return pl.concat(timeline_rows(part, limits, RollingBuffer(), None) for limits, part in parts)


def timeline_rows(
    events: pl.DataFrame,
    limits: DetectSettings,
    buffer: RollingBuffer,
    last_rows: pl.DataFrame | None,
) -> pl.DataFrame:
    """Builds the rows for new events, continuing from `buffer` and `last_rows`."""
    return (
        in_order(events, last_rows)
        .pipe(_with_our_time)
        .pipe(with_time_order)
        .pipe(_with_boundaries)
        .pipe(with_calls, limits, buffer)
        .pipe(_with_running_state)
        .pipe(with_baselines, buffer)
        .pipe(with_recent_pace, limits, buffer)
        .drop(SCAFFOLDING, strict=False)
    )


@planned
def _with_running_state(events: ColumnPlan) -> ColumnPlan:
    return (
        events.pipe(_with_work)
        .pipe(_with_activity)
        .pipe(_with_progress)
        .pipe(_with_changes)
        .pipe(_with_identity)
        .pipe(with_signals)
        .pipe(with_totals)
        .pipe(with_samples)
    )


def activity_at(time: pl.Expr) -> pl.Expr:
    """The activity that the pane shows, if it is readable, or else what the telemetry implies."""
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
    # After an exit the readings stop, and only much later telemetry can mean a new process.
    checked_at = (
        pl.when(is_one_of("pane_activity", Activity.EXITED)).then("seen_at").otherwise(time)
    )
    fresh = checked_at - pl.col("pane_at") < PANE_STALE_S
    return (fresh & (pl.col("pane_activity") != Activity.UNKNOWN.value)).fill_null(False)


@planned
def _with_our_time(events: ColumnPlan) -> ColumnPlan:
    """Adds `at`: when an event occurred by our clock.

    A wrong clock shifts all of a sender's records, while late delivery affects only some. So the
    least delay of any request so far estimates the clock's error. Requests dated in the future
    are tracked separately, or one of them would backdate all that follow.
    """
    occurred, received = pl.col("occurred_at"), pl.col("received_at")
    newest = pl.when("from_agent").then(occurred).max().over("first_row", "received_at")
    own_delay = pl.col("own_delay")
    is_ahead = own_delay < -_SKEW_TOLERANCE_S
    delay = pl.when(is_ahead).then("least_ahead").when(~is_ahead).then("least_delay")
    error = pl.when(delay.abs() > _SKEW_TOLERANCE_S).then(delay).otherwise(0)
    return (
        events.with_columns(from_agent=_from_agent)
        .with_columns(own_delay=pl.when("from_agent").then(received - newest))
        .pipe(
            scan,
            least_ahead=least(pl.when(is_ahead).then(own_delay)),
            least_delay=least(pl.when(~is_ahead).then(own_delay)),
        )
        .with_columns(at=pl.min_horizontal(occurred + error, received))
    )


@planned
def _with_boundaries(events: ColumnPlan) -> ColumnPlan:
    """Numbers tasks, which begin at a prompt, and stretches, which also begin at our actions."""
    new_task = is_kind(EventKind.PROMPT) | is_one_of("phase", Phase.ENDED)
    new_stretch = new_task | is_kind(EventKind.NUDGE, EventKind.DELIVERY)
    return scan(
        events.with_columns(new_task=new_task, new_stretch=new_stretch),
        task=running_count(pl.col("new_task")),
        stretch=running_count(pl.col("new_stretch")),
    )


def _with_work(events: ColumnPlan) -> ColumnPlan:
    events = scan(
        events,
        told_events=running_count(pl.col("from_agent")),
        percent=filled(pl.when(is_kind(EventKind.STATUS)).then("amount")),
    )
    # A pane's lines stand in for calls only where there is no telemetry to tell them apart.
    shown = is_kind(EventKind.TOOL_OUTPUT) & (pl.col("told_events") == 0)
    rises = pl.col("percent") > previous(events, "percent").fill_null(0)
    reported = is_checkpoint("progress", "completed") | rises
    return events.with_columns(is_work=(pl.col("new_call") | shown | reported).fill_null(False))


def _with_activity(events: ColumnPlan) -> ColumnPlan:
    has_phase = pl.col("from_agent") & pl.col("phase").is_not_null()
    # Signals are batched apart, so the newest event is not always the last to arrive.
    tells_phase = has_phase & (pl.col("at") >= pl.col("told_at"))
    starts_tool = is_kind(EventKind.TOOL_STARTED)
    events = (
        scan(
            events,
            seen_at=last_received(~_is_ours),
            unbound_at=last_received(is_one_of("origin", Origin.UNBOUND)),
            told_at=latest_time(has_phase),
            pane_at=latest_time(_is_reading),
            pane_activity=carried(_is_reading, pl.col("name")),
            pane_tool=carried(_is_reading, pl.col("phase").is_not_null()),
            pane_wait=carried(_is_reading, pl.col("deliberate_wait")),
            pane_detail=carried(_is_reading, pl.col("detail")),
            pane_status=carried(_is_reading, pl.col("status_code")),
            clean_exit=carried(_is_reading, pl.col("ok")),
        )
        .pipe(
            scan,
            told_phase=carried(tells_phase, pl.col("phase")),
            open_tool=carried(tells_phase, pl.when(starts_tool).then("name")),
            told_wait=carried(tells_phase, starts_tool & pl.col("deliberate_wait")),
        )
        .with_columns(activity=activity_at(pl.col("received_at")))
    )
    return (
        events.with_columns(last_activity=previous(events, "activity"))
        .with_columns(changed=pl.col("activity").ne_missing(pl.col("last_activity")))
        .pipe(scan, activity_since=latest_time(pl.col("changed")))
    )


def _with_progress(events: ColumnPlan) -> ColumnPlan:
    """Alive, moving and progressing are three facts: `life_at`, `step_at` and `work_at`."""

    def enters(*activities: Activity) -> pl.Expr:
        return is_one_of("activity", *activities) & ~is_one_of("last_activity", *activities)

    is_prompted = is_kind(EventKind.PROMPT, EventKind.NUDGE)
    # Leaving a dialog and our own blindness start the clock again, as a new prompt does.
    starts = enters(*MID_TURN, Activity.UNKNOWN) | is_prompted | is_kind(EventKind.BLIND)
    # A gap in our watching does not answer a question or end a wait. Only the agent resuming does.
    resumes = (enters(*MID_TURN) & ~_is_ours) | is_prompted
    printed = is_kind(EventKind.OUTPUT, EventKind.TOOL_OUTPUT)
    acted = is_kind(
        EventKind.TOOL_STARTED,
        EventKind.TOOL_CALL,
        EventKind.DELIVERY,
        EventKind.CHECKPOINT,
        EventKind.WAIT,
    )
    status, is_work = pl.col("status_code"), pl.col("is_work")
    return scan(
        events,
        resumed_at=latest_time(resumes),
        turn_started_at=latest_time(starts),
        step_at=latest_time(starts | is_answer() | printed | acted | is_work),
        output_at=latest_time(printed),
        life_at=latest_time(is_kind(EventKind.STREAMING, EventKind.TOOL_BUSY)),
        work_at=latest_time(is_work),
        work_seen_at=last_received(is_work),
        refused_at=latest_time(status.is_not_null()),
        limited_at=latest_time(status == 429),
        hang_interrupts=running_count(is_delivery(Action.INTERRUPT, IncidentKind.STUCK)),
    ).with_columns(pl.col("resumed_at").fill_null(0))


def _with_changes(events: ColumnPlan) -> ColumnPlan:
    """When the agent last did anything and last began a turn, apart from what we did or missed.

    `step_at` and `activity_since` would not do: both also move when we were blind.
    """
    is_known = _is_reading & ~is_one_of("name", Activity.UNKNOWN)
    events = scan(events, shown=carried(is_known, pl.col("name")))
    events = events.with_columns(shown_before=previous(events, "shown"))
    is_prompt = is_kind(EventKind.PROMPT)
    leaves_prompt = is_one_of("shown", *MID_TURN) & is_one_of("shown_before", *AT_REST)
    moves = (
        is_answer()
        | pl.col("is_work")
        | (pl.col("shown") != pl.col("shown_before"))
        | is_kind(*_SIGNS_OF_WORKING)
    )
    return scan(
        events,
        moved_at=latest_time(moves),
        new_turn_at=latest_time(is_prompt | leaves_prompt),
        delivered_at=latest_time(is_kind(EventKind.DELIVERY)),
        blind_at=latest_time(is_kind(EventKind.BLIND)),
    )


def _with_identity(events: ColumnPlan) -> ColumnPlan:
    """Adds the columns by which an instance is grouped with its peers."""
    own = pl.col("subagent").is_null()
    return scan(
        events,
        client=filled(pl.col("client")),
        task_type=filled(pl.col("task_type")),
        role=filled(pl.when(own).then("role")),
        model=filled(pl.when(own & is_answer()).then("name")),
    )
