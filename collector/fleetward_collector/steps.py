"""The steps of an agent, read from a transcript, hook or trajectory, and their log records."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import orjson

from fleetward_collector.own_records import RecordBuilder
from fleetward_core.events import Phase
from fleetward_core.records import Attributes, Batch, Log
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE

PREFIX = "fleetward.step."
HOOK_SCOPE, TRANSCRIPT_SCOPE = "fleetward.hook", "fleetward.transcript"

# The attribute for each field, by the GenAI conventions where they have one.
ATTRIBUTES = {
    "conversation": "gen_ai.conversation.id",
    "model": "gen_ai.response.model",
    "tool": "gen_ai.tool.name",
    "arguments": "gen_ai.tool.call.arguments",
    "result": "gen_ai.tool.call.result",
    "input_tokens": "gen_ai.usage.input_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cost_usd": "operation.cost",
    "message": "message",
    **{
        field: PREFIX + field
        for field in ("key", "subagent", "started_at", "phase", "ok", "status_code", "waits")
    },
}


class StepKind(StrEnum):
    PROMPT = "prompt"
    MODEL_CALL = "model_call"
    TOOL_STARTED = "tool_started"
    TOOL_CALL = "tool_call"
    TURN_ENDED = "turn_ended"
    RUN_ENDED = "run_ended"
    LOOP_REPORTED = "loop_reported"
    ATTACHED = "attached"  # the conversation was matched to a pane
    NOTE = "note"  # stored, but mapped to no event


@dataclass(frozen=True, slots=True)
class Step:
    """One thing that an agent did. Fields of type Any are checked later, by the dialect."""

    kind: StepKind
    at: float
    client: str
    conversation: str
    key: Any = None  # the same in every source that reports this step
    subagent: Any = None
    started_at: float | None = None
    phase: Phase | None = None
    ok: bool | None = None
    status_code: Any = None
    message: Any = None  # a prompt, or the last words of a turn
    model: Any = None
    input_tokens: Any = None  # including cached tokens
    cached_tokens: Any = None
    output_tokens: Any = None
    cost_usd: Any = None
    tool: Any = None
    arguments: Any = None
    result: Any = None
    waits: bool | None = None  # the call left a command running, or polled one


def as_batch(steps: Iterable[Step], scope: str, instance: str | None = None) -> Batch:
    resource = {INSTANCE_ATTRIBUTE: instance} if instance else {}
    return Batch(logs=[_as_log(step, scope, resource) for step in steps])


def _as_log(step: Step, scope: str, resource: Attributes) -> Log:
    attributes = {
        name: _as_attribute(value)
        for field, name in ATTRIBUTES.items()
        if (value := getattr(step, field)) is not None
    }
    records = RecordBuilder(scope, {"service.name": step.client, **resource})
    return records.log(PREFIX + step.kind, step.at, attributes, key=[step.kind])


def _as_attribute(value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    except orjson.JSONEncodeError:  # nested deeper than orjson writes
        return None
