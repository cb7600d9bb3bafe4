"""The parts of the page. Streamlit renders Markdown in most places, remote images included, so
whatever an agent wrote goes only into `st.text` or a data frame.
"""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import streamlit as st

from fleetward_core import cells
from fleetward_core.client import LOOPBACK, DaemonClient, Row
from fleetward_core.errors import FleetwardError
from fleetward_core.text import counted, local_time
from fleetward_core.vocabulary import FLEET, DecisionStatus, State, Verdict

# In the order that the fleet is listed in. The marks differ in shape, not only in colour.
_MARKS = {
    State.DEAD: "✖",
    State.BLOCKED: "▲",
    State.STUCK: "■",
    State.DEADLOCKED: "■",
    State.LOOPING: "↻",
    State.ERROR_LOOP: "↻",
    State.RATE_LIMITED: "▼",
    State.DEGRADED: "▼",
    State.ACTIVE: "●",
    State.HEALTHY: "●",
    State.WAITING: "○",
    State.IDLE: "○",
    State.UNKNOWN: "?",
    State.FINISHED: "✓",
}
_LEFT_TO_A_PERSON = (DecisionStatus.PROPOSED, DecisionStatus.SENT)
_CARDS_SHOWN = 10
_ROW_PX = 35
_ROWS_IN_VIEW = 15


def summary(client: DaemonClient, about: Row, instances: list[Row]) -> None:
    states = Counter(row["state"] for row in instances)
    tally = ", ".join(f"{states[state]} {state}" for state in _MARKS if states[state])
    line, switch = st.columns([5, 1], vertical_alignment="center")
    is_paused = FLEET in about["paused"]
    toggle = partial(client.steer, None, paused=not is_paused)
    switch.button(
        "Resume acting" if is_paused else "Pause acting",
        on_click=_send,
        args=(toggle,),
        width="stretch",
    )
    line.caption(
        f"{counted(len(instances), 'instance')}{': ' if tally else ''}{tally} · "
        f"mode **{about['mode']}** · as at {local_time(datetime.now(UTC).isoformat())}"
    )
    for problem in about["problems"]:
        st.error("Part of the daemon is failing, so what follows may be out of date.")
        st.text(problem)
    if about["paused"]:
        st.warning(
            "Acting is paused"
            + ("." if is_paused else f" for {counted(len(about['paused']), 'instance')}.")
        )
    for warning in about["warnings"]:
        st.text(warning)


def needs_you(client: DaemonClient, rows: list[Row]) -> None:
    waiting = [row for row in rows if _needs_a_person(row)]
    if not waiting:
        st.success("Nothing needs you.")
        return
    st.subheader(f"Needs you ({len(waiting)})", anchor=False)
    waiting.sort(key=lambda row: row["decisions"][-1]["priority"])
    for row in waiting[:_CARDS_SHOWN]:
        with st.container(border=True):
            _card(client, row)


def _needs_a_person(incident: Row) -> bool:
    settled = (
        incident["outcome"] or incident["acknowledged_at"] or incident["verdict"] == Verdict.WRONG
    )
    if settled or not incident["decisions"]:
        return False
    return incident["decisions"][-1]["status"] in _LEFT_TO_A_PERSON


def _card(client: DaemonClient, incident: Row) -> None:
    number, last = incident["id"], incident["decisions"][-1]
    story, buttons = st.columns([2, 1], vertical_alignment="center")
    lines = [
        f"#{number}  {incident['instance']}: {incident['kind']} "
        f"since {local_time(incident['onset_at'])}",
        incident["evidence"],
    ]
    if last["status"] == DecisionStatus.PROPOSED:
        words = f", and send “{last['message']}”" if last["message"] else ""
        lines += filter(None, [f"Proposed: {last['action']}{words}", last["advice"]])
        answers = {"Approve": "approve", "Reject": "reject"}
    else:
        lines[-1] += f" ({last['rationale']})"
        answers = {"Acknowledge": "acknowledge"}
        answers |= {} if incident["verdict"] else {"Real": "right", "False alarm": "wrong"}
    story.text("\n".join(lines))
    with buttons.container(horizontal=True, horizontal_alignment="right"):
        for label, word in answers.items():
            answer = partial(client.answer, number, word)
            st.button(label, key=f"{label} {number}", on_click=_send, args=(answer,))


def _send(answer: Callable[[], object]) -> None:
    try:
        answer()
    except FleetwardError as error:  # these hold no text of an agent's
        st.toast(str(error))


def kpis(rows: list[Row]) -> None:
    overall = [cells.of_kpi(row) for row in rows if row["kind"] is None]
    for column, kpi in zip(st.columns(len(overall)), overall, strict=True):
        verdict = {"yes": ":green[✓ target]", "no": ":red[✗ target]"}.get(kpi["Met"], "target")
        column.metric(kpi["KPI"], kpi["Value"])
        column.caption(f"{verdict} \\{kpi['Target']}  \n{kpi['Based on']}")


def fleet(rows: list[Row], about: Row) -> None:
    st.subheader("Fleet", anchor=False)
    if not rows:
        st.markdown(
            "No agents yet. Start one with `fleetward run -- claude` (or `codex`, or `gemini`), "
            f"or point an OpenTelemetry exporter at `http://{LOOPBACK}:{about['port']}`."
        )
        return
    order = list(_MARKS)
    _table(
        [
            cells.of_status(row) | {"State": f"{_MARKS[row['state']]} {row['state']}"}
            for row in sorted(rows, key=lambda row: order.index(row["state"]))
        ]
    )


def incidents(rows: list[Row]) -> None:
    st.subheader("Incidents", anchor=False)
    if rows:
        _table([cells.of_incident(row) for row in reversed(rows)])
    else:
        st.markdown("None so far.")


def _table(rows: list[cells.Cells]) -> None:
    height = _ROW_PX * (min(len(rows), _ROWS_IN_VIEW) + 1) + 3
    st.dataframe([_without_formulas(row) for row in rows], hide_index=True, height=height)


def _without_formulas(row: cells.Cells) -> cells.Cells:
    """A table can be downloaded or copied, and a spreadsheet runs a cell that starts like this."""
    return {
        key: f"'{cell}" if cell != "-" and cell.startswith(("=", "+", "-", "@")) else cell
        for key, cell in row.items()
    }
