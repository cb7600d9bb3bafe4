"""Imports SWE-agent trajectories: a list of actions with their observations, and no times."""

import re
from collections.abc import Iterator
from functools import partial

from fleetward_collector.dialects.base import number, text
from fleetward_collector.importing.times import NEXT_S, filled, run_name
from fleetward_collector.steps import MALFORMED_CALL, Step, StepKind
from fleetward_collector.transcripts.reader import Row, objects, part, words
from fleetward_core.events import Phase

_CLIENT = "swe-agent"
_PROGRAM = re.compile(r"[\w./-]{1,40}")
# No exit code is kept, so only the harness's and the shell's own refusals are sure failures.
_REFUSAL = re.compile(
    r"\s*(?:Your proposed edit has introduced|No replacement was performed|No file open"
    r"|(?:File|Directory|The path) \S+ (?:not found|does not exist)|(?:/bin/)?bash: "
    r"|EXECUTION TIMED OUT|The command .* was cancelled because it took more)"
)


def recognises(document: Row) -> bool:
    return isinstance(document.get("trajectory"), list) and {"history", "info"} <= document.keys()


def read(document: Row) -> Iterator[Step]:
    entries, info = objects(document["trajectory"]), part(document, "info")
    asked = [m for m in objects(document["history"]) if m.get("role") == "user"]
    task = next((words(m.get("content")) for m in asked if not m.get("is_demo")), None)
    identity = (task, [entry.get("response") for entry in entries[:3]])
    name = run_name(text(document.get("environment")) or _CLIENT, identity)
    step = partial(Step, client=_CLIENT, conversation=name)
    began_at = at = filled([None], identity)[0]
    yield step(StepKind.PROMPT, at, message=task)
    answers = [entry for entry in entries if not _is_exit(entry)]
    for position, entry in enumerate(answers, start=1):
        at += 1
        usage = _usage(part(info, "model_stats")) if position == len(answers) else {}
        yield step(StepKind.MODEL_CALL, at, ok=True, phase=Phase.TOOL, **usage)
        started_at, at = at, at + max(number(entry.get("execution_time")) or 0, NEXT_S)
        yield step(StepKind.TOOL_CALL, at, key=str(position), started_at=started_at, **_call(entry))
    submitted = info["exit_status"] == "submitted" if info.get("exit_status") else None
    yield step(StepKind.RUN_ENDED, at + NEXT_S, started_at=began_at, ok=submitted)


def _is_exit(entry: Row) -> bool:
    """The harness records its own decision to stop as a last step."""
    return str(entry.get("response")).startswith("Exit due to")


def _usage(totals: Row) -> Row:
    """Only the run's totals are kept."""
    return {
        "input_tokens": totals.get("tokens_sent"),
        "output_tokens": totals.get("tokens_received"),
        "cost_usd": totals.get("instance_cost"),
    }


def _call(entry: Row) -> Row:
    action, seen = words(entry.get("action")).strip(), words(entry.get("observation"))
    if not action:
        return {"tool": MALFORMED_CALL, "result": seen, "ok": False}
    program = _PROGRAM.match(action)
    return {
        "tool": program[0] if program else "bash",
        "arguments": {"command": action},
        "result": seen,
        "ok": False if _REFUSAL.match(seen) else None,
    }
