"""Recomputes an instance's past scores and features from its stored events."""

import polars as pl

from fleetward.api.views.context import ViewContext
from fleetward_analytics.features import compute_features
from fleetward_analytics.snapshots import record_at
from fleetward_core.views import parse
from fleetward_core.views.scores import BaselineComparison, ModelInput, ScoreBreakdown, ScorePoint

_EVENTS = 2000
_POINTS = 60
# For each label: the measured feature, its baseline feature, and their unit.
_BASELINES = {
    "Wait for the model": ("recent_wait_s", "usual_wait_s", "seconds"),
    "Time since new work": ("without_work_s", "usual_work_gap_s", "seconds"),
    "New work an hour": ("work_per_hour", "expected_work_per_hour", "count"),
}


def latest_events(context: ViewContext, instance: str, until: float) -> pl.DataFrame:
    """The instance's latest events up to `until`, in the order in which they were stored."""
    database, chosen = context.queries.database, {"instance": instance, "until": until}
    condition = "instance = $instance AND received_at <= to_timestamp($until)"
    # Finding the rows by two columns and then fetching them is much quicker than one sort.
    latest = f"SELECT seq FROM events WHERE {condition} ORDER BY seq DESC LIMIT {_EVENTS}"
    first = database.read(f"SELECT coalesce(min(seq), 0) FROM ({latest})", **chosen)[0][0].as_py()
    events = database.select("events", f"WHERE seq >= {first} AND {condition}", **chosen)
    return pl.DataFrame(events).sort("seq")


def scores(
    context: ViewContext, events: pl.DataFrame, start: float, end: float, at: float
) -> ScoreBreakdown:
    """The score from `start` to `end`, and the features behind it at the time `at`."""
    if events.is_empty():
        return ScoreBreakdown()
    start = min(max(start, events["received_at"][0]), end)
    times = {at, *(start + (end - start) * point / _POINTS for point in range(_POINTS + 1))}
    recording = record_at(events, times, context.queries.settings)
    model = context.model()
    scored = model.score(compute_features(recording).filter("is_main"))
    history = parse(list[ScorePoint], scored.select("score", at="now").to_dicts())
    features = next(scored.filter(now=at).iter_rows(named=True), None)
    if features is None:
        return ScoreBreakdown(history=history)
    return ScoreBreakdown(
        history=history,
        score=features["score"],
        inputs=[
            ModelInput(name=name, value=features[f"input_{name}"], high=high)
            for name, high in model.highs().items()
        ],
        baselines=[
            BaselineComparison(name=name, value=features[value], usual=features[usual], unit=unit)
            for name, (value, usual, unit) in _BASELINES.items()
        ],
    )
