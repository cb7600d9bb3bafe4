"""Formats the API's rows as table cells, so that the terminal and the dashboard show the same."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fleetward_core.formatting.figures import Figure, figure, moment, number, seconds
from fleetward_core.formatting.phrases import (
    holdout_summary,
    name_of,
    run_name,
    seen_warning,
    subject_of,
)
from fleetward_core.text import duration, local_time
from fleetward_core.vocabulary import Action, Verdict

if TYPE_CHECKING:  # every command imports this module, and `--help` needs none of these
    from fleetward_core.views.instance import RunRow, WorkLogEntry
    from fleetward_core.views.kpis import Kpi
    from fleetward_core.views.models import HoldoutCounts, ModelRow
    from fleetward_core.views.stages import StageHealthRow, StageTransitionRow
    from fleetward_core.views.status import DecisionRow, IncidentRow, InstanceStatus

Cells = dict[str, str]  # one row of a table, by column heading

NO_DATA = "no data"


def of_status(row: InstanceStatus) -> Cells:
    return {
        "Instance": name_of(row) if row.role else row.instance,  # commands take a client's own id
        "State": row.state,
        "Activity": row.activity,
        "Waits for": row.waiting_for or "-",
        "Score": number(row.score, "{:.2f}"),
        "Busy": number(row.busy_ratio, "{:.0%}"),
        **_totals(row),
    }


def of_run(row: RunRow) -> Cells:
    return {
        "Run": "│ " * (row.depth - 1) + "└ " * bool(row.depth) + run_name(row.run, row.parent_run),
        "State": row.state,
        "Waits for": row.waiting_for or "-",
        "Task": row.task or "-",
        "Project": row.project or "-",
        **_totals(row),
        "Started": moment(row.started_at),
    }


def _totals(row: InstanceStatus | RunRow) -> Cells:
    return {
        "Calls": number(row.tool_calls),
        "Failed": number(row.tool_failures),
        "Tokens in": number(row.input_tokens),
        "Tokens out": number(row.output_tokens),
        "Cost": number(row.cost_usd, "${:,.2f}"),
        "Per hour": number(row.cost_per_hour, "${:,.2f}"),
        "Context": figure(context_use(row) or "-", row.context_tokens),
    }


def context_use(row: InstanceStatus | RunRow) -> str | None:
    """The share of the context window in use, or the tokens where the window is unknown."""
    if row.context_share is not None:
        return f"{row.context_share:.0%}"
    return None if row.context_tokens is None else f"{row.context_tokens / 1000:,.0f}k"


def of_incident(row: IncidentRow) -> Cells:
    ending = [row.outcome or "open", *marks_of(row)]
    return {
        "ID": str(row.id),
        "Detected": moment(row.detected_at),
        "Instance": subject_of(row),
        "Kind": row.kind,
        "Course": ", ".join([*map(_decision_summary, row.decisions), *ending]),
        "Evidence": row.evidence,
    }


def marks_of(row: IncidentRow) -> list[str]:
    """What a person has said of an incident."""
    said = {
        "acknowledged": row.acknowledged_at,
        "real": row.verdict == Verdict.RIGHT,
        "false alarm": row.verdict == Verdict.WRONG,
    }
    return [mark for mark, applies in said.items() if applies]


def _decision_summary(decision: DecisionRow) -> str:
    if decision.action == Action.ESCALATE:
        return "escalated"
    guard = f" ({decision.guard})" if decision.guard else ""
    return f"{decision.action} {decision.status}{guard}"


def of_kpi(row: Kpi) -> Cells:
    value, target, low = row.value, row.target, row.lower_is_better

    def amount(figure: float) -> str:
        return duration(figure) if row.unit == "seconds" else f"{figure:.0%}"

    return {
        "KPI": row.label,
        "Value": NO_DATA if value is None else amount(value),
        "Target": "" if target is None else f"{'<' if low else '>'} {amount(target)}",
        "Met": {True: "yes", False: "no", None: ""}[row.met],
        "Based on": row.basis,
    }


def of_stage(row: StageHealthRow) -> Cells:
    return {
        "Pipeline": row.pipeline,
        "Stage": row.stage,
        "Health": row.health,
        "Circuit": row.circuit,
        "Running": number(row.running),
        "Attempts": number(row.attempts),
        "Failures": number(row.failures),
        "Timeouts": number(row.timeouts),
        "Interrupted": number(row.interruptions),
        "Mean": _time_taken(row.mean_s),
        "Last": f"{row.last_state} {local_time(row.last_at)}",
        "Last error": row.last_error or "",
    }


def of_transition(row: StageTransitionRow) -> Cells:
    return {
        "Time": moment(row.at),
        "Pipeline": row.pipeline,
        "Run": row.run_id,
        "Stage": row.stage,
        "State": row.state,
        "Retries": str(row.retries),
        "Duration": _time_taken(row.duration_s),
        "Result": row.result or "",
    }


def of_work(row: WorkLogEntry) -> Cells:
    percent = "" if row.percent is None else f"{row.percent}%"
    return {
        "Time": moment(row.at),
        "Kind": row.kind,
        "About": row.status or row.peer or percent,
        "Text": row.text or "",
    }


def of_model(row: ModelRow) -> Cells:
    return {
        "Model": row.name,
        "In use": "yes" if row.in_use else "",
        "Trained": moment(row.trained_at),
        "Runs": number(row.runs, "{}"),
        **_held_out(row),
    }


def _held_out(row: ModelRow) -> Cells:
    """Each result is followed by that of the model which was in use then, on the same runs."""

    def counts(of: HoldoutCounts) -> list[str]:
        catches = [f"{c.caught}/{c.bad}" if c and c.bad else "-" for c in (of.real, of.spliced)]
        return [*catches, f"{of.flagged}/{of.healthy}"]

    new, old = row.held_out, row.compared_with
    origin = None if row.trained_at else "fitted on public runs"
    results, note = ["-"] * 3, row.problem or origin
    if new and old:
        pairs = zip(counts(new), counts(old.held_out), strict=True)
        results = [ours if ours == "-" else f"{ours} vs {theirs}" for ours, theirs in pairs]
        note = seen_warning(old) if old.held_out.seen else None
    elif new:
        note = holdout_summary(new)
    return {
        "Compared with": old.name if old else "-",
        **dict(zip(("Real bad caught", "Spliced caught", "Healthy flagged"), results, strict=True)),
        "Note": note or "",
    }


def _time_taken(time_s: float | None) -> Figure:
    return number(time_s, "{:.2f} s") if time_s is not None and time_s < 10 else seconds(time_s)
