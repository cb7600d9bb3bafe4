"""An instance's score and features in the past, worked out again from its stored events."""

import polars as pl

from fleetward.api.views.source import ViewContext
from fleetward_analytics.features import compute_features
from fleetward_analytics.frames import EVENT_COLUMNS
from fleetward_analytics.timeline import build_timeline
from fleetward_core.client import Row

_EVENTS = 2000  # as many as the live loop keeps for an instance
_POINTS = 60
# What is measured now, what it is usually, and their unit.
_BASELINES = {
    "Wait for the model": ("recent_wait_s", "usual_wait_s", "seconds"),
    "Time since new work": ("without_work_s", "usual_work_gap_s", "seconds"),
    "New work an hour": ("work_per_hour", "expected_work_per_hour", "count"),
}


def latest_events(source: ViewContext, instance: str, until: float) -> pl.DataFrame:
    """In the order in which they were stored."""
    database, chosen = source.queries.database, {"instance": instance, "until": until}
    mine = "instance = $instance AND received_at <= to_timestamp($until)"
    # Finding the rows by two columns and then fetching them is much quicker than one sort.
    latest = f"SELECT seq FROM events WHERE {mine} ORDER BY seq DESC LIMIT {_EVENTS}"
    first = database.read(f"SELECT coalesce(min(seq), 0) FROM ({latest})", **chosen)[0][0].as_py()
    events = database.select("events", f"WHERE seq >= {first} AND {mine}", **chosen)
    return pl.DataFrame(events).sort("seq")


def scores(source: ViewContext, events: pl.DataFrame, start: float, end: float, at: float) -> Row:
    """The score from `start` to `end`, and what lay behind it `at` one moment."""
    if events.is_empty():
        return {"history": [], "score": None, "inputs": [], "baselines": []}
    start = min(max(start, events["received_at"][0]), end)
    times = {at, *(start + (end - start) * point / _POINTS for point in range(_POINTS + 1))}
    points = pl.DataFrame({"instance": events["instance"][0], "now": sorted(times)})
    timeline = build_timeline(events.select(EVENT_COLUMNS.keys()), source.queries.settings)
    model = source.model()
    scored = model.score(compute_features(timeline, points))
    then = next(scored.filter(now=at).iter_rows(named=True), None)
    return {
        "history": scored.select("score", at="now").to_dicts(),
        "score": then and then["score"],
        "inputs": [
            {"name": name, "value": then[f"input_{name}"], "high": high}
            for name, high in model.highs().items()
            if then
        ],
        "baselines": [
            {"name": name, "value": then[value], "usual": then[usual], "unit": unit}
            for name, (value, usual, unit) in _BASELINES.items()
            if then
        ],
    }
