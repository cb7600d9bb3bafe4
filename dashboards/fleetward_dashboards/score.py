"""Draws the anomaly score: what it means, how it went, and the features behind it."""

import streamlit as st

from fleetward_core.text import duration, iso_time, local_time
from fleetward_core.views.scores import BaselineComparison, ModelInput, ScoreBreakdown
from fleetward_dashboards import charts, panels
from fleetward_dashboards.tables import table


def draw(scores: ScoreBreakdown, when: str, moments: dict[str, float] | None = None) -> None:
    """`when` says in words what time the score is of, unless it is of the worst stretch."""
    if scores.score is None:
        panels.heading("Anomaly score", "There is none, as no work of one agent is on record here.")
        return
    if scores.worst_at is not None:
        when = f"in its worst stretch, at {local_time(iso_time(scores.worst_at) or '')}"
        moments = {**(moments or {}), "worst": scores.worst_at}
    panels.heading(f"Anomaly score {scores.score:.2f} {when}", _meaning(scores))
    last = scores.history[-1].at
    charts.score_history(
        scores.history, {k: at for k, at in (moments or {}).items() if at <= last + 1}
    )
    inputs = sorted(scores.inputs, key=lambda row: (row.value <= row.high, -row.weight))
    table("features", [*map(_input_row, inputs), *map(_baseline_row, scores.baselines)])
    st.caption(
        "Shares are of the 20 calls up to then. Usual is what 95% of healthy work stayed under; in "
        "the last three rows it is this agent's own baseline. In brackets is a feature's part in "
        "the score. All is recomputed from the stored events, with the model now in use."
    )


def _meaning(scores: ScoreBreakdown) -> str:
    share = scores.healthy_share
    if share >= 0.5:
        rarity = "Most healthy runs reach this score at some time"
    else:
        rarity = (
            f"About 1 healthy run in {1 / share:,.0f} reaches this score"
            if share > 1e-4
            else "Hardly any healthy run reaches this score"
        )
    alarm = (
        f" One as rare as 1 in {1 / scores.alarm_share:,.0f} can open an incident."
        if scores.alarm_share
        else ""
    )
    return (
        f"The score says how unlike healthy runs its work is. Ordinary work gets "
        f"{scores.usual_score:.2f}, and the scale ends at 1. {rarity}.{alarm} Rules find hangs, "
        "loops and dialogs whatever the score."
    )


def _input_row(row: ModelInput) -> dict[str, str]:
    def amount(value: float) -> str:
        return f"{value:.0%}" if row.name.endswith("_share") else f"{value:.2f}"

    weight = f" ({row.weight:.0%})" if row.weight >= 0.01 else ""
    return {
        "Feature": panels.input_label(row.name),
        "Value": amount(row.value),
        "Usual": f"up to {amount(row.high)}",
        "Stands out": f"▲ yes{weight}" if row.value > row.high else "",
    }


def _baseline_row(row: BaselineComparison) -> dict[str, str]:
    def amount(value: float | None) -> str:
        if value is None:
            return "-"
        return duration(value) if row.unit == "seconds" else f"{value:,.0f}"

    return {
        "Feature": row.name,
        "Value": amount(row.value),
        "Usual": amount(row.usual),
        "Stands out": "",
    }
