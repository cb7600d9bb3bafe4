"""Imports the Agent Trajectory Interchange Format (ATIF): one document with a list of steps."""

import re
from collections.abc import Iterator
from functools import partial

from fleetward_collector.dialects.base import text
from fleetward_collector.importing.times import NEXT_S, filled, run_name
from fleetward_collector.steps import Step, StepKind
from fleetward_collector.transcripts.reader import Row, objects, part, result_in, time_of, words
from fleetward_core.events import Phase

# The format has no field for failure, but the harnesses' own notes on a command survive in it.
_EXIT_CODE = re.compile(
    r"^(?:\[The command completed with exit code|<returncode>|Process exited with code|Exit code:?"
    r'|\{?\s*"returncode":) ?(-?\d+)',
    re.MULTILINE,
)
_PARSE_ERRORS = (
    "Previous response had parsing errors",  # Terminus
    "Please always provide EXACTLY ONE action",  # mini-swe-agent
    "Your output was not formatted correctly",  # SWE-agent
)


def recognises(document: Row) -> bool:
    return str(document.get("schema_version")).startswith("ATIF") and "steps" in document


def read(document: Row) -> Iterator[Step]:
    agent = part(document, "agent")
    client = text(agent.get("name")) or "atif"
    # A continuation starts with copies of steps that the file before it has.
    entries = [one for one in objects(document["steps"]) if not one.get("is_copied_context")]
    opening = [(one.get("timestamp"), words(one.get("message"))) for one in entries[:5]]
    conversation = text(document.get("session_id")) or run_name(client, opening)
    step = partial(Step, client=client, conversation=conversation)
    times = filled([time_of(one.get("timestamp")) for one in entries], opening)
    # OpenClaw writes each result as a step of its own, after the step that made the call.
    later = {
        key: (one, at) for one, at in zip(entries, times, strict=True) if (key := _answered(one))
    }
    for entry, at in zip(entries, times, strict=True):
        if entry.get("source") == "user":
            yield step(StepKind.PROMPT, at, message=words(entry.get("message")))
        elif entry.get("source") == "agent" and not _answered(entry):
            metrics, calls = part(entry, "metrics"), list(_calls(entry, at, later))
            yield step(
                StepKind.MODEL_CALL,
                at,
                ok=True,
                phase=Phase.TOOL if calls else Phase.UNKNOWN,
                model=entry.get("model_name") or agent.get("model_name"),
                input_tokens=metrics.get("prompt_tokens"),
                cached_tokens=metrics.get("cached_tokens"),
                output_tokens=metrics.get("completion_tokens"),
                cost_usd=metrics.get("cost_usd"),
            )
            for position, call in enumerate(calls):
                yield step(StepKind.TOOL_CALL, key=f"{at} {position}", **call)
    if times:
        yield step(StepKind.RUN_ENDED, times[-1] + 2 * NEXT_S, started_at=times[0])


def _answered(entry: Row) -> str | None:
    """The id of the call, if this step is only that call's result."""
    return None if entry.get("tool_calls") else text(part(entry, "extra").get("tool_call_id"))


def _calls(entry: Row, at: float, later: dict[str, tuple[Row, float]]) -> Iterator[Row]:
    results = objects(part(entry, "observation").get("results"))
    calls = objects(entry.get("tool_calls"))
    if results and not calls:  # without function calling, the action is in the message
        calls = [{"function_name": "action", "arguments": words(entry.get("message"))}]
    for call in calls:
        own = [one for one in results if one.get("source_call_id") == call.get("tool_call_id")]
        answer = next(iter(own or [one for one in results if not one.get("source_call_id")]), {})
        times = {"at": at + NEXT_S}
        if not answer and (found := later.get(text(call.get("tool_call_id")) or "")):
            times = {"at": found[1], "started_at": at}
            answer = {"content": found[0].get("message"), "extra": found[0].get("extra")}
        result = result_in(answer.get("content"))
        yield {
            **times,
            "tool": call.get("function_name"),
            "arguments": call.get("arguments"),
            "result": result,
            "ok": _succeeded(part(answer, "extra"), result if isinstance(result, str) else ""),
        }


def _succeeded(extra: Row, result: str) -> bool | None:
    if extra.get("is_error") or result.startswith(_PARSE_ERRORS):
        return False
    printed = _EXIT_CODE.search(result)
    given = (text(extra.get(key)) for key in ("exit_code", "returncode", "exec_exit_code"))
    code = next(filter(None, given), None) or (printed and printed[1])
    return code == "0" if code else None
