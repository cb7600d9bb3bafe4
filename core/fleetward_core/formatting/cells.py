"""The API's rows as the cells of a table, so that the terminal and the dashboard say the same."""

from fleetward_core.client import Row
from fleetward_core.text import duration, local_time
from fleetward_core.vocabulary import Action, Verdict

Cells = dict[str, str]

NO_DATA = "no data"


def of_status(row: Row) -> Cells:
    def figure(key: str, pattern: str = "{:,}") -> str:
        return "-" if row[key] is None else pattern.format(row[key])

    return {
        "Instance": row["instance"],
        "State": row["state"],
        "Activity": row["activity"],
        "Score": figure("score", "{:.2f}"),
        "Busy": figure("busy_ratio", "{:.0%}"),
        "Calls": figure("tool_calls"),
        "Failed": figure("tool_failures"),
        "Tokens in": figure("input_tokens"),
        "Tokens out": figure("output_tokens"),
        "Cost": figure("cost_usd", "${:,.2f}"),
    }


def of_incident(row: Row) -> Cells:
    ending = [row["outcome"] or "open", *["false alarm"] * (row["verdict"] == Verdict.WRONG)]
    return {
        "ID": str(row["id"]),
        "Detected": local_time(row["detected_at"]),
        "Instance": row["instance"],
        "Kind": row["kind"],
        "Course": ", ".join([*map(_step, row["decisions"]), *ending]),
        "Evidence": row["evidence"],
    }


def _step(decision: Row) -> str:
    if decision["action"] == Action.ESCALATE:
        return "escalated"
    guard = f" ({decision['guard']})" if decision["guard"] else ""
    return f"{decision['action']} {decision['status']}{guard}"


def of_kpi(row: Row) -> Cells:
    value, target, low = row["value"], row["target"], row["lower_is_better"]

    def amount(figure: float) -> str:
        return duration(figure) if row["unit"] == "seconds" else f"{figure:.0%}"

    return {
        "KPI": row["label"],
        "Value": NO_DATA if value is None else amount(value),
        "Target": "" if target is None else f"{'<' if low else '>'} {amount(target)}",
        "Met": {True: "yes", False: "no", None: ""}[row.get("met")],
        "Based on": row["basis"],
    }


def of_stage(row: Row) -> Cells:
    counts = ("running", "attempts", "failures", "timeouts")
    return {
        **{key.title(): row[key] for key in ("pipeline", "stage", "health", "circuit")},
        **{key.title(): f"{row[key]:,}" for key in counts},
        "Mean": _time_taken(row["mean_s"]),
        "Last": f"{row['last_state']} {local_time(row['last_at'])}",
        "Last error": row["last_error"] or "",
    }


def of_transition(row: Row) -> Cells:
    return {
        "Time": local_time(row["at"]),
        "Pipeline": row["pipeline"],
        "Run": row["run_id"],
        "Stage": row["stage"],
        "State": row["state"],
        "Retries": str(row["retries"]),
        "Duration": _time_taken(row["duration_s"]),
        "Result": row["result"] or "",
    }


def of_work(row: Row) -> Cells:
    percent = "" if row["percent"] is None else f"{row['percent']}%"
    return {
        "Time": local_time(row["at"]),
        "Kind": row["kind"],
        "About": row["status"] or row["peer"] or percent,
        "Text": row["text"] or "",
    }


def _time_taken(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds:.2f} s" if seconds < 10 else duration(seconds)
