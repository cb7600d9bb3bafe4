"""Recomputes an instance's past scores and features from its stored events."""

import numpy as np
import polars as pl

from fleetward.api.views.context import ViewContext
from fleetward_analytics.features import compute_features
from fleetward_analytics.frames import EVENT_COLUMNS, is_kind
from fleetward_analytics.snapshots import record_at
from fleetward_core.client import Row
from fleetward_core.events import EventKind
from fleetward_core.views import parse
from fleetward_core.views.scores import BaselineComparison, ModelInput, ScoreBreakdown, ScorePoint
from fleetward_models.forests.inputs import CLASSIFIER, INPUTS
from fleetward_store.queries import in_seconds

EVENTS, EVENTS_OF_A_PAST_RUN = 2000, 10_000
LIVENESS_EVENTS = (
    EventKind.ACTIVITY,
    EventKind.OUTPUT,
    EventKind.TOOL_OUTPUT,
    EventKind.TOOL_BUSY,
    EventKind.HEARTBEAT,
    EventKind.STREAMING,
)

_POINTS = 60
_CALL_POINTS = 300  # most of a long conversation's time lies between its turns
# For each label: the measured feature, its baseline feature, and their unit.
_BASELINES = {
    "Wait for the model": ("recent_wait_s", "usual_wait_s", "seconds"),
    "Time since new work": ("without_work_s", "usual_work_gap_s", "seconds"),
    "New work an hour": ("work_per_hour", "expected_work_per_hour", "count"),
}


def latest_events(
    context: ViewContext, instance: str, until: float, most: int = EVENTS
) -> pl.DataFrame:
    """The instance's latest events up to `until`, in the order in which they were stored.

    Signs of life are counted apart, so that hours of heartbeats do not displace the last calls.
    """
    database, chosen = context.queries.database, {"instance": instance, "until": until}
    own = "instance = $instance AND received_at <= to_timestamp($until)"
    is_liveness = f"kind IN ({', '.join(repr(kind.value) for kind in LIVENESS_EVENTS)})"

    def first_of(condition: str) -> int:
        # Finding the rows by a few columns and then fetching them is much quicker than one sort.
        latest = (
            f"SELECT seq FROM events WHERE {own} AND {condition} ORDER BY seq DESC LIMIT {most}"
        )
        return int(
            database.read(f"SELECT coalesce(min(seq), 0) FROM ({latest})", **chosen)[0][0].as_py()
        )

    work, life = first_of(f"NOT {is_liveness}"), first_of(is_liveness)
    columns = in_seconds(dict.fromkeys([*EVENT_COLUMNS, "id", "conversation", "started_at"]))
    events = database.read(
        f"""SELECT seq, {columns} FROM (
                FROM events WHERE {own} AND seq >= if({is_liveness}, {life}, {work})
            )""",
        **chosen,
    )
    return pl.DataFrame(events).sort("seq")


def scores(
    context: ViewContext,
    events: pl.DataFrame,
    period: tuple[float, float],
    at: float,
    run: str | None = None,
    is_over: bool = False,
) -> ScoreBreakdown:
    """The score of the main run or of `run` in a period, and its features at the time `at`.

    If the run is over or at rest, its features say nothing, so its worst moment is shown instead.
    """
    if events.is_empty():
        return ScoreBreakdown()
    start, end = period
    start = min(max(start, events["received_at"].sort()[0]), end)
    calls = events.filter(is_kind(EventKind.TOOL_CALL, EventKind.MODEL_CALL))["received_at"]
    calls = calls.filter(calls.is_between(start, end)).unique().sort()
    times = {at, *(start + (end - start) * point / _POINTS for point in range(_POINTS + 1))}
    times |= set(calls.gather_every(len(calls) // _CALL_POINTS + 1))
    recording = record_at(events, times, context.queries.settings)
    model, features = context.model(), compute_features(recording)
    is_shown = pl.col("run") == run if run and run in features["run"] else pl.col("is_main")
    scored = model.score(features.filter(is_shown))
    history = parse(list[ScorePoint], scored.select("score", at="now").to_dicts())
    moment = scored.filter(now=at)
    at_work = scored.filter("maybe_mid_turn", pl.col("now") <= at)
    if is_worst := (is_over or not moment["maybe_mid_turn"].any()) and not at_work.is_empty():
        moment = at_work.sort("forest_rate", -pl.col("score"), -pl.col("now"))
    if moment.is_empty():
        return ScoreBreakdown(history=history)
    row = moment.row(0, named=True)
    return ScoreBreakdown(
        history=history,
        score=row["score"],
        worst_at=row["now"] if is_worst else None,
        usual_score=max(
            float(scorer.scores_of(np.array([scorer.typical]))[0])
            for scorer in model.scorers
            if scorer.name != CLASSIFIER
        ),
        healthy_share=row["forest_rate"],
        alarm_share=context.queries.settings.detect_for(row["instance"]).false_alarm_rate,
        inputs=[
            ModelInput(
                name=name, value=_unclipped(row, name), high=high, weight=row[f"weight_{name}"]
            )
            for name, high in model.highs().items()
        ],
        baselines=[
            BaselineComparison(name=name, value=row[value], usual=row[usual], unit=unit)
            for name, (value, usual, unit) in _BASELINES.items()
        ],
    )


def _unclipped(row: Row, name: str) -> float:
    """The model clips a share that the evidence quotes whole."""
    value = row[f"input_{name}"]
    return float(row[name] if name.endswith("_share") and value == INPUTS[name].worst else value)
