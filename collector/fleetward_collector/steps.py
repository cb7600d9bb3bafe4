"""Steps: what a transcript, a hook or a trajectory tells, on its way to becoming log records."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import orjson

from fleetward_core.events import Phase, digest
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
_INFO = 9


class StepKind(StrEnum):
    PROMPT = "prompt"
    MODEL_CALL = "model_call"
    TOOL_STARTED = "tool_started"
    TOOL_CALL = "tool_call"
    TURN_ENDED = "turn_ended"
    RUN_ENDED = "run_ended"
    LOOP_REPORTED = "loop_reported"
    ATTACHED = "attached"  # the conversation was found to be a pane's
    NOTE = "note"  # is stored, and stands for no event


@dataclass(frozen=True, slots=True)
class Step:
    """Fields of type Any hold whatever the file did. The dialect checks them."""

    kind: StepKind
    at: float
    client: str
    conversation: str
    key: Any = None  # the same in every source that tells of this step
    subagent: Any = None
    started_at: float | None = None
    phase: Phase | None = None
    ok: bool | None = None
    status_code: Any = None
    message: Any = None  # a prompt, or the last words of a turn
    model: Any = None
    input_tokens: Any = None  # with the cached ones
    cached_tokens: Any = None
    output_tokens: Any = None
    cost_usd: Any = None
    tool: Any = None
    arguments: Any = None
    result: Any = None
    waits: bool | None = None  # the call left a command running, or polled one


def as_batch(steps: Iterable[Step], scope: str, instance: str | None = None) -> Batch:
    named = {INSTANCE_ATTRIBUTE: instance} if instance else {}
    return Batch(logs=[_as_log(step, scope, named) for step in steps])


def _as_log(step: Step, scope: str, resource: Attributes) -> Log:
    attributes = {
        name: _flat(value)
        for field, name in ATTRIBUTES.items()
        if (value := getattr(step, field)) is not None
    }
    return Log(
        id=digest(scope, step.kind, step.at, attributes),
        occurred_at=step.at,
        service=step.client,
        scope=scope,
        name=PREFIX + step.kind,
        attributes=attributes,
        resource={"service.name": step.client, **resource},
        trace_id=None,
        span_id=None,
        severity=_INFO,
        body=None,
    )


def _flat(value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    except orjson.JSONEncodeError:  # nested deeper than orjson writes
        return None
