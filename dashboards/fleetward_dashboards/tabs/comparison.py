"""The Models page's section that compares two models on the same runs."""

from dataclasses import replace

import streamlit as st

from fleetward_core.formatting.figures import figure
from fleetward_core.text import counted
from fleetward_core.views import fetch
from fleetward_core.views.models import ComparedInstance, ComparisonView, ModelsView
from fleetward_core.vocabulary import Verdict
from fleetward_dashboards import panels, tables
from fleetward_dashboards.session import Session, connect

_TIMEOUT_S = 120
_VERDICTS: dict[str | None, str] = {Verdict.RIGHT: "real", Verdict.WRONG: "false alarm"}


def draw(models: ModelsView, session: Session) -> None:
    names = [row.name for row in reversed(models.shelf) if not row.problem]
    if len(names) < 2:
        panels.heading("Compare two models", "There is only one. `fleetward train` fits another.")
        return
    panels.heading(
        "Compare two models",
        "Both replay the latest work that matches the filters, without the rules. A score is "
        "flagged only if it is rare and lasts. `fleetward evaluate --model NAME` takes all runs.",
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        pair = [
            st.selectbox(label, names, index=index, key=label, width=160)
            for index, label in enumerate(("Model", "Against"))
        ]
        is_asked = st.button("Compare", key="compare", disabled=pair[0] == pair[1])
    choices = {"subject": ",".join(pair), **session.filters}
    if is_asked:
        with st.spinner("Replaying"):
            view = fetch(replace(connect(), timeout_s=_TIMEOUT_S), ComparisonView, **choices)
        st.session_state["comparison"] = choices, view
    made_for, view = st.session_state.get("comparison", (None, None))
    if made_for == choices:
        _result(view, session)


def _result(view: ComparisonView, session: Session) -> None:
    if not view.instances:
        st.info(f"No instance made a tool call {session.period}. Choose a longer period.")
        return
    rows = sorted(view.instances, key=lambda row: (not _is_disputed(row), -row.results[0].peak))
    of_all = f" of {view.matching:,}" * (view.matching > len(rows))
    summary = [f"On the same {counted(len(rows), 'instance')}{of_all}"]
    for number, name in enumerate(view.models):
        own = [row.results[number] for row in rows]
        seen = sum(result.has_seen for result in own)
        favour = f" (it was fitted on {seen}, which favours it)" * bool(seen)
        summary.append(f"**{name}** flags {sum(result.flags for result in own)}{favour}")
    st.markdown(" · ".join([*summary, f"they differ on {sum(map(_is_disputed, rows))}"]))
    shown = [
        {"Instance": row.name}
        | {
            f"Peak score, {name}": figure(f"{'▲ flagged ' * each.flags}{each.peak:.2f}", each.peak)
            for name, each in zip(view.models, row.results, strict=True)
        }
        | {"Your verdict": _VERDICTS.get(row.verdict)}
        for row in rows
    ]
    opens = ("instance", [row.instance for row in rows])
    tables.table("compared", shown, opens=opens, rows_in_view=8)


def _is_disputed(row: ComparedInstance) -> bool:
    return row.results[0].flags != row.results[1].flags
