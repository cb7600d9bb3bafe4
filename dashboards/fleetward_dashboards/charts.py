"""The charts that several pages draw. Their colours suit both the light and the dark theme.

Encoding channels are always objects, because altair re-indexes its schema for each bare string.
"""

from collections.abc import Sequence
from typing import Any

import altair as alt
import streamlit as st

from fleetward_core.formatting.state_symbols import (
    AT_WORK,
    FAILING,
    HELD_UP,
    RECORDED,
    STATE_MARKS,
    TROUBLED,
    marked,
)
from fleetward_core.text import duration
from fleetward_core.views.fleet import TimelineBar
from fleetward_core.views.scores import ScorePoint
from fleetward_dashboards.tables import as_frame

BLUE, GREEN, AMBER, RED, GREY = "#3b82f6", "#2e9e6b", "#d98a00", "#e5484d", "#8b93a1"
LANE_PX = 26

_TICK_LABEL = "timeFormat(datum.value, {})".format(
    "seconds(datum.value) ? '%H:%M:%S' : hours(datum.value) + minutes(datum.value) ? '%H:%M' "
    ": '%b %d'"
)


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


def legend(field: str, colours: dict[str, str]) -> alt.Color:
    scale = {"domain": list(colours), "range": list(colours.values())}
    return alt.Color(f"{field}:N", title=None, scale=scale, legend={"orient": "bottom"})


def state_timeline(bars: Sequence[TimelineBar], order: Sequence[str]) -> None:
    """Draws a fault as a tall bar with its symbol, work as a lower bar, and rest as a line."""
    ranks = {name: rank for rank, name in enumerate(order)}
    span_s = max(bar.end for bar in bars) - min(bar.start for bar in bars)
    rows = [
        {
            "instance": bar.instance,
            "state": marked(state),
            "start": bar.start * 1000,
            "end": bar.end * 1000,
            "lasted": duration(length_s),
            "size": 20 if state in TROUBLED else 10 if state in (*AT_WORK, RECORDED) else 3,
            "mark": STATE_MARKS[state] if state in TROUBLED and length_s > span_s / 110 else "",
        }
        for bar in sorted(bars, key=lambda bar: ranks[bar.instance])
        for state, length_s in [(bar.state, bar.end - bar.start)]
    ]
    present = {bar.state for bar in bars}
    colours = {marked(s): colour_of(s) for s in (*STATE_MARKS, RECORDED) if s in present}
    base = alt.Chart(as_frame(rows)).encode(x=time_axis("start"), y=lanes("instance"))
    blocks = base.mark_bar().encode(
        x2=alt.X2("end:T"),
        size=alt.Size("size:Q", scale=None),
        color=legend("state", colours),
        tooltip=[
            alt.Tooltip("instance:N"),
            alt.Tooltip("state:N"),
            time_tip("start", "from"),
            alt.Tooltip("lasted:N"),
        ],
    )
    marks = base.mark_text(align="left", dx=1, color="white").encode(text=alt.Text("mark:N"))
    count = len({bar.instance for bar in bars})
    draw(blocks + marks, LANE_PX * count, "Each instance's states over time")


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
