"""The charts that several pages draw. Their colours suit both the light and the dark theme.

Encoding channels are always objects, because altair re-indexes its schema for each bare string.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import streamlit as st

from fleetward_core.formatting.state_symbols import (
    AT_WORK,
    FAILING,
    HELD_UP,
    RECORDED,
)
from fleetward_core.views.scores import ScorePoint
from fleetward_dashboards.names import shortened
from fleetward_dashboards.tables import as_frame

BLUE, GREEN, AMBER, RED, GREY = "#3b82f6", "#2e9e6b", "#d98a00", "#e5484d", "#8b93a1"
LANE_PX = 26

# The first tick has its date under it, and a tick at midnight has only its date.
_TICK_LABEL = (
    "hours(datum.value) + minutes(datum.value) + seconds(datum.value) == 0"
    " ? [timeFormat(datum.value, '%b %d'), timeFormat(datum.value, '%Y')]"
    " : [timeFormat(datum.value, seconds(datum.value) ? '%H:%M:%S' : '%H:%M'),"
    " datum.index ? '' : timeFormat(datum.value, '%b %d, %Y')]"
)
_RANK_DIGITS = 4


def colour_of(state: str) -> str:
    groups = ((FAILING, RED), (HELD_UP, AMBER), (AT_WORK, GREEN), ((RECORDED,), BLUE))
    return next((colour for states, colour in groups if state in states), GREY)


def draw(chart: Any, height: int, description: str) -> None:
    """The height is that of the plot, without its axes and legend."""
    fitted = chart.properties(height=height, autosize={"type": "fit-x", "contains": "padding"})
    st.altair_chart(fitted, width="stretch", alt=description)


def time_axis(field: str, ticks: int = 8) -> alt.X:
    """The field is in milliseconds."""
    return alt.X(f"{field}:T", title=None, axis={"labelExpr": _TICK_LABEL, "tickCount": ticks})


def time_tip(field: str, title: str) -> alt.Tooltip:
    return alt.Tooltip(f"{field}:T", title=title, format="%Y-%m-%d %H:%M:%S")


def lanes(field: str, **axis: object) -> alt.Y:
    """A vertical axis with one lane for each value, in the order of the rows."""
    return alt.Y(
        f"{field}:N", title=None, sort=None, axis={"labelLimit": 240, "labelFlush": False, **axis}
    )


def lane_labels(names: Mapping[str, str]) -> dict[str, str]:
    """For `labelled_lanes`. Each starts with its rank, since a refresh keeps no order of rows."""
    short = shortened(names.values())
    return {key: f"{n:0{_RANK_DIGITS}}{short[name]}" for n, (key, name) in enumerate(names.items())}


def labelled_lanes(field: str) -> alt.Y:
    return lanes(field, labelExpr=f"slice(datum.value, {_RANK_DIGITS})").sort("ascending")


def legend(field: str, colours: dict[str, str]) -> alt.Color:
    scale = {"domain": list(colours), "range": list(colours.values())}
    placing = {"orient": "bottom", "columns": {"expr": "max(floor(width / 110), 1)"}}
    return alt.Color(f"{field}:N", title=None, scale=scale, legend=placing)


def score_history(history: Sequence[ScorePoint], moments: dict[str, float] | None = None) -> None:
    rows = [{"at": point.at * 1000, "score": point.score} for point in history]
    line = (
        alt.Chart(as_frame(rows))
        .mark_line(color=BLUE, interpolate="step-after", point=len(rows) < 3)
        .encode(
            x=time_axis("at", 5),
            y=alt.Y("score:Q", title=None, scale={"domain": [0, 1]}),
            tooltip=[time_tip("at", "at"), alt.Tooltip("score:Q", format=".2f")],
        )
    )
    marks = [
        {"at": at * 1000, "label": label, "score": 0.06 + 0.1 * row}
        for row, (label, at) in enumerate((moments or {}).items())
    ]
    layers = [line]
    if marks:
        base = alt.Chart(as_frame(marks)).encode(x=alt.X("at:T"))
        layers += [
            base.mark_rule(color=GREY, strokeDash=[4, 3]),
            base.mark_text(color=GREY, align="left", dx=4).encode(
                text=alt.Text("label:N"), y=alt.Y("score:Q")
            ),
        ]
    draw(alt.layer(*layers), 170, "The anomaly score over time")
