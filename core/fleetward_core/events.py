"""The common form of every client's telemetry. Each event is one row of the `events` table."""

from dataclasses import dataclass
from hashlib import blake2b
from struct import Struct

from fleetward_core.compat import StrEnum

# The `name` of a QUESTION in a coding CLI's conversation, which a person may well be reading.
IN_CHAT = "chat"

_EMPTY_HASH, _as_int64 = blake2b(digest_size=8), Struct(">q").unpack  # made once, for speed


class EventKind(StrEnum):
    """What happened. The comments name the fields of `TelemetryEvent` that a kind uses."""

    RUN_STARTED = "run_started"  # its source will also report its end; `detail` is its job
    PROMPT = "prompt"  # a message from a person or an orchestrator; `detail` is its start
    NUDGE = "nudge"  # the agent received a message from the supervisor
    CONTINUED = "continued"  # a machine's message (`detail`) began a turn; `ok` if it was news
    MODEL_STARTED = "model_started"
    MODEL_CALL = "model_call"
    STREAMING = "streaming"  # a model's answer is growing
    TOOL_STARTED = "tool_started"  # `ok` if it runs, and so needs no permission; `amount`: timeout
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_result"  # the text of a result whose TOOL_CALL came without it
    COMPACTION = "compaction"  # a compaction of the context finished, or (`ok`) failed
    TURN_ENDED = "turn_ended"
    INTERRUPTED = "interrupted"  # the turn that has just ended was cut short
    QUESTION = "question"  # the agent asked a person, with no dialog; `detail` is the question
    UNFINISHED = "unfinished"  # its last words (`detail`) say that its task is not done
    LOOP_REPORTED = "loop_reported"  # the client's own loop detector fired
    CHECKPOINT = "checkpoint"  # `name` is its status
    STATUS = "status"  # `amount` is a percentage
    HEARTBEAT = "heartbeat"  # the next is due in `amount` seconds; `name` is the agent's parent
    IDLE = "idle"  # `detail` is why
    MESSAGE = "message"  # to the peer in `name`
    WAIT = "wait"  # for the peer in `name`; with none, the wait is over
    QUEUE = "queue"  # the lead in `name` has queued `amount` items for the agent
    ACTIVITY = "activity"  # a reading of the pane; `name` is the activity
    OUTPUT = "output"  # new text in the pane
    TOOL_OUTPUT = "tool_output"  # new text in the pane that shows a tool call
    TOOL_BUSY = "tool_busy"  # a tool's processes used CPU or I/O
    DELIVERY = "delivery"  # the supervisor acted; `name` is the action and its ladder
    TASK = "task"  # a task on the board changed; `name` is its status, `amount` its progress
    BLIND = "blind"  # fleetward was not watching from `started_at` to `occurred_at`


class Phase(StrEnum):
    """What the agent is waiting for once an event has happened."""

    MODEL = "model"
    TOOL = "tool"
    PROMPT = "prompt"
    ENDED = "ended"
    UNKNOWN = "unknown"


class Purpose(StrEnum):
    """What a tool call is for, as far as its name and arguments tell."""

    READ = "read"
    SEARCH = "search"
    EDIT = "edit"
    RUN = "run"  # any other shell command
    ASK = "ask"  # an instruction or a question in words, as to another agent
    FINISH = "finish"  # the agent declares its task done
    OTHER = "other"


class Origin(StrEnum):
    """Where an event came from, which says how far it is trusted."""

    UNBOUND = "unbound"  # any local process could have sent it
    BOUND = "bound"  # traced to a pane, by the binding from `run` or by the pane's process
    # From the user's own transcript, or from a hook, which has the home folder's token. It can
    # lead to an action through the hooks of that same conversation.
    LOCAL = "local"
    PANE = "pane"
    SUPERVISOR = "supervisor"
    IMPORT = "import"


@dataclass(slots=True, kw_only=True)
class TelemetryEvent:
    """One thing that happened to an instance. Times are Unix seconds; None means unknown."""

    id: int
    instance: str
    kind: EventKind
    origin: Origin
    occurred_at: float
    received_at: float
    started_at: float | None = None
    client: str | None = None
    conversation: str | None = None
    subagent: str | None = None
    run: str | None = None  # None is the instance's current run, or the instance as a whole
    parent_run: str | None = None  # of a sub-agent's run
    call_id: int | None = None  # the same for a tool call's start and its end
    role: str | None = None  # the agent's name or role, which many instances may share
    task_type: str | None = None
    project: str | None = None
    host: str | None = None
    phase: Phase | None = None
    name: str | None = None
    ok: bool | None = None
    status_code: int | None = None
    detail: str | None = None
    deliberate_wait: bool = False
    call_exact: int | None = None
    call_shape: int | None = None
    result_exact: int | None = None
    result_shape: int | None = None
    purpose: Purpose | None = None
    command_line: str | None = None  # of a shell, shortened and redacted
    program: str | None = None  # that the command runs
    file: str | None = None  # that the call names, without its folder
    call_sketch: str | None = None  # see `fleetward_core.sketch`
    result_sketch: str | None = None  # None if the source did not send the result's text
    failure: int | None = None  # equal for the same failure, also where `ok` does not show it
    error_line: str | None = None  # the line of the result that names the failure best
    found_nothing: bool | None = None  # a search was empty, or a file or program does not exist
    input_text: str | None = None  # an excerpt of a prompt or of a call's arguments, for people
    output_text: str | None = None  # likewise, of a result or an answer
    amount: int | None = None
    output_size: int | None = None  # characters of a result, or of new text in a pane
    input_tokens: int | None = None
    cached_tokens: int | None = None  # the input tokens that were read from a cache
    cache_write_tokens: int | None = None  # the input tokens that were written to a cache
    cache_write_1h_tokens: int | None = None  # those of them that it keeps for an hour
    output_tokens: int | None = None
    cost_usd: float | None = None
    cost_estimated: bool = False


def digest(*parts: object) -> int:
    """A signed 64-bit hash that is the same in every process and release."""
    joined = ("%s\x1f" * len(parts))[:-1] % parts  # faster than `join` and `str`
    hashed = _EMPTY_HASH.copy()
    hashed.update(joined.encode("utf-8", "replace"))
    number: int = _as_int64(hashed.digest())[0]
    return number
