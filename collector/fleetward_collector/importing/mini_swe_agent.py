"""Imports mini-swe-agent trajectories: lists of messages whose answers hold shell commands."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from fleetward_collector.dialects.base import text
from fleetward_collector.importing.times import NEXT_S, filled, run_name
from fleetward_collector.steps import MALFORMED_CALL, Step, StepKind
from fleetward_collector.transcripts.reader import Row, objects, part, time_of, words
from fleetward_core.events import Phase

_CLIENT = "mini-swe-agent"
_COMMAND = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.DOTALL)
_RETURN_CODE = re.compile(r'(?:<returncode>|"returncode": )(-?\d+)')


def recognises(document: Row) -> bool:
    return "messages" in document and (
        str(document.get("trajectory_format")).startswith(_CLIENT)
        or "exit_status" in part(document, "info")
    )


def read(document: Row) -> Iterator[Step]:
    messages, info = objects(document["messages"]), part(document, "info")
    opening = [(_time(message), words(message.get("content"))) for message in messages[:3]]
    name = run_name(text(document.get("instance_id")) or _CLIENT, opening)
    step = partial(Step, client=_CLIENT, conversation=name)
    times = filled([_time(message) for message in messages], opening)
    commands: list[Any] = []
    answer = ""
    has_answered = is_malformed = False
    for message, at in zip(messages, times, strict=True):
        role, said = message.get("role"), words(message.get("content"))
        if role == "assistant":
            commands, has_answered = _commands(message, said), True
            answer, is_malformed = said, not commands
            usage = model_usage(part(message, "extra", "response"))
            usage["cost_usd"] = part(message, "extra").get("cost") or usage["cost_usd"]
            yield step(StepKind.MODEL_CALL, at, ok=True, phase=Phase.TOOL, **usage)
        elif commands:
            arguments, ok = {"command": commands.pop(0)}, _succeeded(message, said)
            yield step(StepKind.TOOL_CALL, at, tool="bash", arguments=arguments, result=said, ok=ok)
        elif is_malformed and _RETURN_CODE.search(said[:300]):
            # It did run, so a fork reads actions of another form. The answer stands in for one.
            is_malformed, ok = False, _succeeded(message, said)
            yield step(StepKind.TOOL_CALL, at, tool="action", arguments=answer, result=said, ok=ok)
        elif role in ("user", "tool") and (is_malformed or _is_format_error(message)):
            is_malformed = False
            yield step(StepKind.TOOL_CALL, at, tool=MALFORMED_CALL, result=said, ok=False)
        elif role == "user" and not has_answered:
            yield step(StepKind.PROMPT, at, message=said)
    if times:
        submitted = info["exit_status"] == "Submitted" if info.get("exit_status") else None
        yield step(StepKind.RUN_ENDED, times[-1] + NEXT_S, started_at=times[0], ok=submitted)


def model_usage(response: Row) -> Row:
    """The fields of a step, from a chat completion as LiteLLM gives it."""
    usage = part(response, "usage")
    return {
        "model": response.get("model"),
        "input_tokens": usage.get("prompt_tokens"),
        "cached_tokens": part(usage, "prompt_tokens_details").get("cached_tokens"),
        "cache_write_tokens": usage.get("cache_creation_input_tokens"),
        "output_tokens": usage.get("completion_tokens"),
        "cost_usd": usage.get("cost"),
    }


def _time(message: Row) -> float | None:
    extra = part(message, "extra")
    return time_of(
        message.get("timestamp") or extra.get("timestamp") or part(extra, "response").get("created")
    )


def _commands(message: Row, said: str) -> list[Any]:
    if actions := objects(part(message, "extra").get("actions")):
        return [action.get("command") for action in actions]
    blocks = _COMMAND.findall(said)
    return blocks if len(blocks) == 1 else []  # with any other number, nothing is run


def _is_format_error(message: Row) -> bool:
    """From version 2, the answer that could not be parsed is not kept."""
    return part(message, "extra").get("interrupt_type") == "FormatError"


def _succeeded(message: Row, said: str) -> bool | None:
    if code := text(part(message, "extra").get("returncode")):
        return code == "0"
    if printed := _RETURN_CODE.search(said[:300]):
        return printed[1] == "0"
    return False if said.startswith("The last command") and "timed out" in said else None
