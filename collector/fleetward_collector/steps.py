"""The steps of an agent, read from a transcript, hook or trajectory, and their log records."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import PureWindowsPath
from typing import Any

import orjson

from fleetward_collector.dialects.base import PROJECT_ATTRIBUTE
from fleetward_collector.own_records import RecordBuilder
from fleetward_core.events import Phase
from fleetward_core.records import Attributes, Batch, Log
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE

PREFIX = "fleetward.step."
HOOK_SCOPE, TRANSCRIPT_SCOPE = "fleetward.hook", "fleetward.transcript"
MALFORMED_CALL = "malformed_call"  # in place of the tool of a call that could not be parsed

# The attribute for each field, by the GenAI conventions where they have one.
ATTRIBUTES = {
    "conversation": "gen_ai.conversation.id",
    "model": "gen_ai.response.model",
    "tool": "gen_ai.tool.name",
    "arguments": "gen_ai.tool.call.arguments",
    "result": "gen_ai.tool.call.result",
    "input_tokens": "gen_ai.usage.input_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cost_usd": "operation.cost",
    "message": "message",
    **{
        field: PREFIX + field
        for field in (
            *("key", "subagent", "started_at", "phase", "ok", "status_code", "waits"),
            *("cache_write_1h_tokens", "is_side_call"),
            *("parent", "call", "timeout_s", "context_window"),
        )
    },
}


class StepKind(StrEnum):
    RUN_STARTED = "run_started"  # of a sub-agent, whose end the same source will report
    PROMPT = "prompt"
    CONTINUED = "continued"  # a prompt that no person wrote
    MODEL_CALL = "model_call"
    TOOL_STARTED = "tool_started"
    TOOL_CALL = "tool_call"
    TOOL_SKIPPED = "tool_skipped"  # the call was declined or cancelled
    COMPACTION = "compaction"
    TURN_ENDED = "turn_ended"  # by an interrupt, if it has neither `ok` nor `message`
    RUN_ENDED = "run_ended"
    LOOP_REPORTED = "loop_reported"
    ATTACHED = "attached"  # the conversation was matched to a pane or a process
    NOTE = "note"  # stored, but mapped to no event


@dataclass(slots=True)  # not frozen, which would take four times as long to make
class Step:
    """One thing that an agent did. Fields of type Any are checked later, by the dialect."""

    kind: StepKind
    at: float
    client: str
    conversation: str
    key: Any = None  # the same in every source that reports this step
    call: Any = None  # the same for a tool call's start and end, if their keys are not
    subagent: Any = None
    parent: Any = None  # the sub-agent that started this one
    project: str | None = None
    started_at: float | None = None
    phase: Phase | None = None
    ok: bool | None = None
    status_code: Any = None
    message: Any = None  # a prompt, the last words of a turn, or an error
    model: Any = None
    input_tokens: Any = None  # including cached tokens
    cached_tokens: Any = None
    cache_write_tokens: Any = None
    cache_write_1h_tokens: Any = None
    output_tokens: Any = None
    cost_usd: Any = None
    is_side_call: bool | None = None  # a model call that is paid for, but is no step of the turn
    context_window: Any = None  # in tokens
    tool: Any = None
    timeout_s: Any = None  # if the client's conventions do not give it
    arguments: Any = None
    result: Any = None
    waits: bool | None = None  # the call left a command running, or polled one


def project_of(folder: object) -> str | None:
    """A project is named after its working folder, as a pane's is."""
    return (PureWindowsPath(folder).name or None) if isinstance(folder, str) else None


def as_batch(steps: Iterable[Step], scope: str, instance: str | None = None) -> Batch:
    resource = {INSTANCE_ATTRIBUTE: instance} if instance else {}
    return Batch(logs=[_as_log(step, scope, resource) for step in steps])


def _as_log(step: Step, scope: str, resource: Attributes) -> Log:
    attributes = {
        name: _as_attribute(value)
        for field, name in ATTRIBUTES.items()
        if (value := getattr(step, field)) is not None
    }
    if step.project:
        resource = {**resource, PROJECT_ATTRIBUTE: step.project}
    records = RecordBuilder(scope, {"service.name": step.client, **resource})
    return records.log(PREFIX + step.kind, step.at, attributes, key=[step.kind])


def _as_attribute(value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    except orjson.JSONEncodeError:  # nested deeper than orjson writes
        return None
