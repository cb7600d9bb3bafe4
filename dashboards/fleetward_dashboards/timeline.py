"""The chart of instances' states over time."""

from collections.abc import Mapping, Sequence
from statistics import median

import altair as alt
import streamlit as st

from fleetward_core.formatting.state_symbols import AT_WORK, RECORDED, STATE_MARKS, TROUBLED, marked
from fleetward_core.text import duration, iso_time, local_time
from fleetward_core.views.fleet import TimelineBar
from fleetward_dashboards import charts
from fleetward_dashboards.tables import as_frame

_LEAST_SHARE = 0.03  # of the axis, below which a usual lane could not be read
_MARKED_SHARE = 0.01


def draw(bars: Sequence[TimelineBar], names: Mapping[str, str]) -> None:
    """Draws a fault as a tall bar with its symbol, work as a lower bar, and rest as a line.

    `names` has each instance's name for people, in the order of the lanes.
    """
    spans: dict[str, tuple[float, float]] = {}
    for bar in bars:
        first, last = spans.get(bar.instance, (bar.start, bar.end))
        spans[bar.instance] = min(first, bar.start), max(last, bar.end)
    whole_s = max(bar.end for bar in bars) - min(bar.start for bar in bars)
    is_sparse = median(last - first for first, last in spans.values()) < _LEAST_SHARE * whole_s
    lanes = charts.lane_labels({name: names[name] for name in names if name in spans})
    rows = []
    for bar in bars:
        first, last = spans[bar.instance]
        axis_s = (last - first if is_sparse else whole_s) or 1
        origin, unit = (first, 1 / axis_s) if is_sparse else (0, 1000)
        is_fault, length_s = bar.state in TROUBLED, bar.end - bar.start
        rows.append(
            {
                "lane": lanes[bar.instance],
                "instance": names[bar.instance],
                "state": marked(bar.state),
                "start": (bar.start - origin) * unit,
                "end": (bar.end - origin) * unit,
                "at": bar.start * 1000,
                "lasted": duration(length_s),
                "size": 20 if is_fault else 10 if bar.state in (*AT_WORK, RECORDED) else 3,
                "mark": STATE_MARKS[bar.state] * (length_s > _MARKED_SHARE * axis_s)
                if is_fault
                else "",
            }
        )
    present = {bar.state for bar in bars}
    colours = {marked(s): charts.colour_of(s) for s in (*STATE_MARKS, RECORDED) if s in present}
    share_axis = alt.X("start:Q", axis=None, scale={"domain": [0, 1]})
    base = alt.Chart(as_frame(rows)).encode(
        x=share_axis if is_sparse else charts.time_axis("start"), y=charts.labelled_lanes("lane")
    )
    colour = charts.legend("state", colours)
    tips = [
        alt.Tooltip("instance:N"),
        alt.Tooltip("state:N"),
        charts.time_tip("at", "from"),
        alt.Tooltip("lasted:N"),
    ]
    size = alt.Size("size:Q", scale=None)
    layers = [
        base.mark_bar().encode(x2=alt.X2("end"), size=size, color=colour, tooltip=tips),
        # The tick shows a bar that is too short to be seen.
        base.mark_tick(thickness=2, opacity=1).encode(size=size, color=colour, tooltip=tips),
        base.mark_text(align="left", dx=1, color="white").encode(text=alt.Text("mark:N")),
    ]
    if is_sparse:
        st.caption("These ran far apart, so each is drawn from its own start to its own end.")
        layers.append(_dates(spans, lanes))
    lane_px = charts.LANE_PX + 14 * is_sparse
    charts.draw(alt.layer(*layers), lane_px * len(spans), "Each instance's states over time")


def _dates(spans: Mapping[str, tuple[float, float]], lanes: Mapping[str, str]) -> alt.Chart:
    rows = [
        {
            "lane": lanes[name],
            "start": 0,
            "when": f"{local_time(iso_time(first) or '')}, for {duration(last - first)}",
        }
        for name, (first, last) in spans.items()
    ]
    dates = alt.Chart(as_frame(rows)).mark_text(align="left", dy=-16, color=charts.GREY)
    chart: alt.Chart = dates.encode(
        x=alt.X("start:Q"), y=charts.labelled_lanes("lane"), text=alt.Text("when:N")
    )
    return chart
