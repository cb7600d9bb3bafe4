"""An event as the states read it: the stored columns, and a few facts that follow from them."""

from dataclasses import dataclass, field

from fleetward_core.events import EventKind, Origin, Phase, Purpose

# Tested by kind, because events lose their origin when an export is imported.
OURS = frozenset({EventKind.DELIVERY, EventKind.BLIND})
PRINTED = frozenset({EventKind.OUTPUT, EventKind.TOOL_OUTPUT})
SIGNS_OF_LIFE = frozenset({EventKind.STREAMING, EventKind.TOOL_BUSY})
MESSAGES_IN = frozenset({EventKind.PROMPT, EventKind.NUDGE})

LATE_RESULT = EventKind.TOOL_RESULT

_NOT_TOLD = OURS | PRINTED | SIGNS_OF_LIFE | {EventKind.ACTIVITY}
# Looking a member up in its enum is slow, and these are needed for every event.
_MODEL_CALL, _TOOL_CALL, _PROMPT = EventKind.MODEL_CALL, EventKind.TOOL_CALL, EventKind.PROMPT
_PANE, _ENDED, _EDIT = Origin.PANE, Phase.ENDED, Purpose.EDIT
_RUN_STARTED = EventKind.RUN_STARTED


@dataclass(slots=True)
class Event:
    """The arguments are the columns of `events` that features need. Times are Unix seconds."""

    instance: str
    kind: str
    origin: str
    started_at: float | None
    occurred_at: float
    received_at: float
    run: str | None
    parent_run: str | None
    client: str | None
    subagent: str | None
    role: str | None
    task_type: str | None
    phase: str | None
    name: str | None
    ok: bool | None
    status_code: int | None
    detail: str | None
    deliberate_wait: bool | None
    call_id: int | None
    call_exact: int | None
    call_shape: int | None
    result_exact: int | None
    result_shape: int | None
    purpose: str | None
    command_line: str | None
    program: str | None
    file: str | None
    call_sketch: str | None
    result_sketch: str | None
    failure: int | None
    error_line: str | None
    found_nothing: bool | None
    amount: int | None
    output_size: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None

    at: float = field(init=False)  # when it occurred by our clock
    is_told: bool = field(init=False)
    is_answer: bool = field(init=False)  # a model call of the conversation, not for a title
    is_call: bool = field(init=False)
    begins_task: bool = field(init=False)
    has_failed: bool = field(init=False)  # its source or its result says so
    has_edited: bool = field(init=False)
    is_work: bool = field(init=False, default=False)  # its run decides this

    def __post_init__(self) -> None:
        kind = self.kind
        self.at = self.occurred_at if self.occurred_at < self.received_at else self.received_at
        self.is_told = kind not in _NOT_TOLD and self.origin != _PANE
        self.is_answer = kind == _MODEL_CALL and bool(self.ok) and self.phase is not None
        self.is_call = kind == _TOOL_CALL
        is_job = kind == _RUN_STARTED and self.parent_run is not None
        self.begins_task = kind == _PROMPT or self.phase == _ENDED or is_job
        self.has_failed = self.ok is False or self.failure is not None
        self.has_edited = self.purpose == _EDIT and not self.has_failed


def latest(known: float | None, at: float) -> float:
    """Events can arrive out of order, so a time never moves back."""
    return at if known is None or at > known else known
