"""Reads Codex's transcript (its "rollout"), whose rows are `{timestamp, type, payload}`."""

from collections.abc import Iterator
from pathlib import Path

from fleetward_collector.bounded import BoundedMap, CallKeys
from fleetward_collector.clients.codex.dialect import unwrapped
from fleetward_collector.dialects.base import count, status_in, text
from fleetward_collector.steps import Step, StepKind
from fleetward_collector.transcripts.reader import (
    JUST_BEFORE_S,
    Row,
    TranscriptReader,
    part,
    result_in,
    time_of,
    words,
)
from fleetward_core.events import Phase

_ROW_TYPES = ("session_meta", "response_item", "event_msg", "turn_context")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_REFUSALS = (
    "apply_patch verification failed",
    "failed to parse",
    "unsupported call",
    "execution error",
)
_DECLINED = ("aborted by user", "rejected by user")
_ECHO_S = 1  # some versions write a prompt in two forms


class CodexTranscript(TranscriptReader):
    client = "codex"

    def __init__(self, file: Path, conversation: str | None = None) -> None:
        super().__init__(file, conversation)
        self._keys, self._calls = CallKeys(), BoundedMap[Step](1000)
        self._model: str | None = None
        self._total: Row = {}
        self._answered: tuple[float, Phase] | None = None
        self._prompt: Step | None = None
        self._ending: Step | None = None  # for versions that do not mark the end of a turn

    @staticmethod
    def recognises(row: Row) -> bool:
        return row.get("type") in _ROW_TYPES and "payload" in row

    def read(self, row: Row) -> Iterator[Step]:
        self.at, payload = time_of(row.get("timestamp")) or self.at, part(row, "payload")
        match row.get("type"):
            case "session_meta" if self.began_at is None:  # a fork copies its parent's too
                self.conversation = text(payload.get("id"))
                self.began_at = time_of(payload.get("timestamp")) or self.at
                if parent := parent_of(payload):
                    self.conversation, self.subagent = parent, self.conversation
            case "turn_context":
                self._model = text(payload.get("model"))
            case "response_item":
                yield from self._item(payload)
            case "event_msg" if payload.get("type") == "token_count":
                yield from self._model_call(part(payload, "info"))
            case "event_msg" if self.subagent is None:
                yield from self._turn(payload)

    def flush(self, final: bool) -> Iterator[Step]:
        if self._ending and final:
            yield self._ending
            self._ending = None

    def _item(self, item: Row) -> Iterator[Step]:
        kind, key = str(item.get("type")), item.get("call_id")
        if kind in _CALLS:
            self._answered, self._ending = (max(self.at - JUST_BEFORE_S, 0), Phase.TOOL), None
            arguments = item.get("arguments") or item.get("input") or item.get("action")
            tool = item.get("name", "shell")
            call = self.step(StepKind.TOOL_STARTED, key=key, tool=tool, arguments=arguments)
            self._calls.put(str(key), call)
            yield call
        elif kind.removesuffix("_output") in _CALLS:
            outcome, started = unwrapped(result_in(item.get("output"))), self._calls.get(str(key))
            if outcome.ok is None and str(outcome.output).endswith(_DECLINED):
                return
            refused = outcome.ok is None and str(outcome.output).startswith(_REFUSALS)
            yield self.step(
                StepKind.TOOL_CALL,
                key=key,
                started_at=started and started.at,
                tool=started and started.tool,
                arguments=started and started.arguments,
                result=outcome.output,
                ok=outcome.ok is not False and not refused,
                waits=outcome.still_running,
            )
        elif item.get("role") == "assistant":
            self._answered = (self.at, Phase.UNKNOWN)
            if self.subagent is None:
                self._ending = self.step(StepKind.TURN_ENDED, message=words(item.get("content")))

    def _model_call(self, info: Row) -> Iterator[Step]:
        """Usage is written once the call's tools have ended, and again if only a limit changes."""
        usage, total = part(info, "last_token_usage"), part(info, "total_token_usage")
        if not usage or (total and total == self._total):
            return
        at, phase = self._answered or (self.at, Phase.UNKNOWN)
        self._total, self._answered = total, None
        read, written = count(usage.get("input_tokens")), count(usage.get("output_tokens"))
        yield self.step(
            StepKind.MODEL_CALL,
            at,
            key=self._keys.key((at, total), self.subagent or self.conversation, read, written),
            phase=phase,
            ok=True,
            model=self._model,
            input_tokens=read,
            cached_tokens=usage.get("cached_input_tokens"),
            output_tokens=written,
        )

    def _turn(self, event: Row) -> Iterator[Step]:
        kind, item = event.get("type"), part(event, "item")
        if kind == "user_message" or (kind, item.get("type")) == ("item_completed", "UserMessage"):
            said, before = words(event.get("message") or item.get("content")), self._prompt
            if not (before and before.message == said and self.at - before.at < _ECHO_S):
                yield from self.flush(final=True)
                self._prompt = self.step(StepKind.PROMPT, message=said)
                yield self._prompt
        elif kind in ("task_started", "turn_started"):
            self.records_every_end = True
        elif kind in ("task_complete", "turn_complete", "turn_aborted"):
            self._ending, error = None, part(event, "error")
            if error:
                status = status_in(error.get("message"))
                yield self.step(
                    StepKind.MODEL_CALL, ok=False, model=self._model, status_code=status
                )
            yield self.step(
                StepKind.TURN_ENDED,
                key=event.get("turn_id"),
                started_at=time_of(event.get("started_at")),
                ok=None if kind == "turn_aborted" else not error,
                message=event.get("last_agent_message"),
            )


def parent_of(session: Row) -> str | None:
    """The id of the parent conversation, if this rollout is a sub-agent's."""
    spawn = part(session, "source", "subagent", "thread_spawn")
    root = text(spawn.get("parent_thread_id") or session.get("session_id"))
    return root if part(session, "source") and root != session.get("id") else None
