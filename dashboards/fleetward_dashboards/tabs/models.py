"""The Models page: the model in use, its calibration and drift, and which remedies work."""

from dataclasses import asdict, replace

import altair as alt
import streamlit as st

from fleetward_core.formatting import cells
from fleetward_core.formatting.figures import number
from fleetward_core.views.models import DetectorReviews, DriftSummary, ModelsView, RemedyCounts
from fleetward_dashboards import charts, panels, tables
from fleetward_dashboards.session import Session
from fleetward_dashboards.tabs import comparison


def draw(session: Session) -> None:
    view = session.view(ModelsView)
    shipped = any(row.name == view.in_use and not row.trained_at for row in view.shelf)
    origin = "It was fitted on public runs, so it knows nothing of your agents' habits yet."
    panels.heading(f"Model in use: {view.in_use}", origin if shipped else None)
    # If the registry's chosen model cannot be loaded, another is in use.
    registry = [cells.of_model(replace(row, in_use=row.name == view.in_use)) for row in view.shelf]
    tables.table("models", sorted(registry, key=lambda row: row["In use"])[::-1], rows_in_view=5)
    st.caption(
        "`fleetward train` fits a model on your history and tests it on held-out runs, beside "
        "the model then in use. Spliced runs are healthy ones with a slow-down put in. "
        "`fleetward models use NAME` switches."
    )
    comparison.draw(view, session)
    left, right = st.columns(2, gap="medium")
    with left:
        _evaluation(view.detectors, session)
    with right:
        _remedies(view.remedies, session)
    left, right = st.columns(2, gap="medium")
    with left:
        _calibration(view)
    with right:
        _drift(view.drift, session)


def _evaluation(detectors: list[DetectorReviews], session: Session) -> None:
    panels.heading("Evaluation", "By the incidents that you marked as real or as false alarms.")
    rows = [
        {
            "Detector": row.detector,
            "Incidents": row.incidents,
            "Reviewed": row.reviewed,
            "False alarms": row.wrong if row.reviewed else None,
            "Right": _share(row.reviewed - row.wrong, row.reviewed),
        }
        for row in detectors
    ]
    if rows:
        tables.table("detectors", rows)
    else:
        st.caption(f"No incidents {session.period}.")


def _remedies(remedies: list[RemedyCounts], session: Session) -> None:
    panels.heading("Which remedies work", "One has worked if new work followed it.")
    rows = [
        {
            "Trouble": row.ladder,
            "Client": row.client,
            "Remedy": row.action,
            "Tried": row.tried,
            "Worked": _share(row.worked, row.tried),
            "Rejected": row.rejected,
        }
        for row in remedies
    ]
    if rows:
        tables.table("remedies", rows)
    else:
        st.caption(f"No remedy has a result {session.period}.")


def _share(part: int, whole: int) -> str:
    return number(part / whole if whole else None, "{:.0%}")


def _calibration(view: ModelsView) -> None:
    panels.heading(
        "Calibration",
        "The share of healthy runs that ever keep up a score. Dots are the runs themselves, and "
        "lines carry on beyond them. An alarm is raised below the dashed line of its colour. "
        f"Together they aim at false alarms in {view.false_alarm_rate:.1%} of healthy runs.",
    )
    names = dict.fromkeys(point.scorer for point in view.calibration)
    colours = dict(zip(names, (charts.BLUE, charts.AMBER, charts.GREEN), strict=False))
    share = alt.Y(title=None, scale={"type": "log"}, axis={"format": "~%", "tickCount": 5})
    base = alt.Chart(tables.as_frame([asdict(point) for point in view.calibration])).encode(
        x=alt.X("score:Q", title="Score", scale={"zero": False}),
        color=charts.legend("scorer", colours),
    )
    layers = [
        base.mark_line().encode(y=share.field("share").type("quantitative")),
        base.mark_point(filled=True)
        .encode(y=share.field("seen").type("quantitative"), shape=alt.Shape("scorer:N", title=None))
        .transform_filter("datum.seen > 0"),
    ]
    if view.false_alarm_rate:
        alarms = base.mark_line(strokeDash=[4, 3], strokeWidth=1)
        layers.append(alarms.encode(y=share.field("alarm_share").type("quantitative")))
    charts.draw(alt.layer(*layers), 220, "How rare each score is among healthy runs")


def _drift(drift: DriftSummary, session: Session) -> None:
    panels.heading(
        "Drift",
        "How often work with no finding goes beyond what the model knows as usual. About 5% is to "
        f"be expected. Beyond {drift.limit:.0%}, the dashed line, it is time to train.",
    )
    if not drift.shares:
        st.info(
            "No agent has been seen at work yet."
            if session.is_live
            else "`fleetward up` measures it."
        )
        return
    rows = [
        {"feature": panels.input_label(name), "share": share, "limit": drift.limit}
        for name, share in drift.shares.items()
    ]
    base = alt.Chart(tables.as_frame(rows))
    bars = base.mark_bar(size=14, color=charts.BLUE).encode(
        x=alt.X("share:Q", title=None, scale={"domain": [0, 1]}, axis={"format": "%"}),
        y=charts.lanes("feature"),
    )
    figures = bars.mark_text(align="left", dx=6, color=charts.GREY).encode(
        text=alt.Text("share:Q", format=".0%")
    )
    limit = base.mark_rule(color=charts.GREY, strokeDash=[4, 3]).encode(x=alt.X("limit:Q"))
    charts.draw(bars + figures + limit, charts.LANE_PX * len(rows), "Drift of each feature")
    if drift.ticks < drift.needed:
        st.caption(f"Too early to judge: {drift.ticks:,} of {drift.needed:,} readings.")
