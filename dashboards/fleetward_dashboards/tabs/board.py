"""The task board section of the Network page."""

import json
from collections import Counter

import streamlit as st

from fleetward_core.text import counted, inert
from fleetward_core.views import parse
from fleetward_core.views.board import BoardReport, TaskRow
from fleetward_dashboards import charts, panels, tables
from fleetward_dashboards.session import Session, connect

# In the order that tasks are listed in.
_MARKS = {
    "failed": "✖",
    "unverified": "!",
    "blocked": "▲",
    "in_progress": "●",
    "assigned": "◉",
    "review": "◐",
    "ready": "○",
    "pending": "◌",
    "completed": "✓",
}
_COLUMNS = {
    "Progress": st.column_config.ProgressColumn(format="%d%%", max_value=100, color=charts.GREY),
    "Title": st.column_config.TextColumn(width=280),
}


def read(session: Session) -> BoardReport | None:
    """Fetches the board. None if no daemon is running, or it has no board."""
    if not session.is_live:
        return None
    report = json.loads(connect().request("GET", "tasks"))
    return None if report is None else parse(BoardReport, report)


def tasks_held(board: BoardReport | None) -> dict[str, str]:
    """What each agent of the board is working on, in words."""
    if board is None:
        return {}
    titles = {task.id: ": ".join(filter(None, (task.id, task.title))) for task in board.tasks}
    return {
        agent.instance: "; ".join(titles[task] for task in agent.tasks) for agent in board.agents
    }


def draw(board: BoardReport | None) -> None:
    panels.heading("Task board")
    if board is None:
        st.caption("None is watched. `fleetward up --project DIR` watches a project's tasks.md.")
        return
    if board.error:
        stale = " This is the board as it was last read." if board.tasks else ""
        st.error(f"The tasks are not being supervised.{stale}")
        st.text(inert(board.error))
        if not board.tasks:
            return
    tasks, order = board.tasks, ["unreadable", *_MARKS]
    counts = Counter(map(_status, tasks))
    tally = [
        f"{_MARKS.get(word, '?')} {counts[word]} {word.replace('_', ' ')}"
        for word in order
        if counts[word]
    ]
    st.progress(
        round(board.progress or 0),
        " · ".join([f"{board.completed} of {counted(len(tasks), 'task')} done", *tally]),
    )
    if board.faults:
        faults = [
            {"Fault": f.kind, "Task": f.task, "What": f.message, "Remedy": f.remedy}
            for f in board.faults
        ]
        tables.table("faults", faults, rows_in_view=5)
    rows = [
        {
            "Task": task.id,
            "Status": f"{_MARKS.get(_status(task), '?')} {_status(task)}",
            "Title": task.title,
            "Agent": task.agent,
            "Progress": None if task.unverified else task.progress,
            "Needs": ", ".join(task.dependencies) or None,
            "Why": task.reason,
        }
        for task in sorted(tasks, key=lambda task: order.index(_status(task)))
    ]
    if rows:
        tables.table("tasks", rows, _COLUMNS)
    idle = [agent for agent in board.agents if agent.reason]
    if idle:
        st.text("\n".join(inert(f"{a.instance} has no task: {a.reason}") for a in idle[:10]))


def _status(task: TaskRow) -> str:
    return "unverified" if task.unverified else task.status or "unreadable"
