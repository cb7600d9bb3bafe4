"""Reads Claude Code's transcript, which has a row for each block of each message."""

from collections.abc import Iterator
from pathlib import Path

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.dialects.base import count, text
from fleetward_collector.steps import Step, StepKind
from fleetward_collector.transcripts.reader import (
    JUST_BEFORE_S,
    Row,
    TranscriptReader,
    objects,
    part,
    result_in,
    time_of,
    words,
)
from fleetward_core.events import Phase

_INTERRUPTED = "[Request interrupted"
_NOT_PROMPTS = ("<command-", "<local-command", "<bash-", "Caveat: The messages below")
_DECLINED = ("User rejected tool use", "The user doesn't want to")


class ClaudeTranscript(TranscriptReader):
    client = "claude"

    def __init__(self, file: Path, conversation: str | None = None) -> None:
        super().__init__(file, conversation)
        self._calls: BoundedMap[Step] = BoundedMap(1000)
        # Each row of a message repeats its usage, and only the last has all of it.
        self._answer: Step | None = None
        self._answer_is_whole = False
        self._ending: Step | None = None  # how the turn ends, if nothing more comes
        self._ending_is_sure = False
        self._command: Step | None = None  # a slash command is a prompt only if the model answers

    @staticmethod
    def recognises(row: Row) -> bool:
        return "sessionId" in row and "type" in row

    def read(self, row: Row) -> Iterator[Step]:
        self.conversation = text(row.get("sessionId")) or self.conversation
        self.at = time_of(row.get("timestamp")) or self.at
        self.subagent = (text(row.get("agentId")) or "helper") if row.get("isSidechain") else None
        if row.get("type") == "assistant":
            yield from self._assistant(row, part(row, "message"))
        elif row.get("type") == "user":
            yield from self._user(row, part(row, "message").get("content"))
        elif row.get("subtype") == "turn_duration":
            yield from self.flush(final=True)

    def flush(self, final: bool) -> Iterator[Step]:
        if self._answer and (final or self._answer_is_whole):
            yield self._answer
            self._answer = None
        if self._ending and (final or self._ending_is_sure):
            yield self._ending
            self._ending = None

    def _assistant(self, row: Row, message: Row) -> Iterator[Step]:
        if self._command and self.subagent is None:
            yield self._command
            self._command = None
        key = row.get("requestId") or message.get("id") or row.get("uuid")
        if self._answer and self._answer.key != key:
            yield self._answer
            self._answer = None
        failed, usage = bool(row.get("isApiErrorMessage")), part(message, "usage")
        calls = [block for block in objects(message.get("content")) if "input" in block]
        if failed:
            yield self.step(
                StepKind.MODEL_CALL, key=key, ok=False, status_code=row.get("apiErrorStatus")
            )
        elif message.get("model") != "<synthetic>":
            cached = usage.get("cache_read_input_tokens")
            self._answer_is_whole = message.get("stop_reason") is not None
            self._answer = self.step(
                StepKind.MODEL_CALL,
                max(self.at - JUST_BEFORE_S, 0),
                key=key,
                ok=True,
                phase=Phase.TOOL if calls else Phase.UNKNOWN,
                model=message.get("model"),
                input_tokens=count(
                    usage.get("input_tokens"), cached, usage.get("cache_creation_input_tokens")
                ),
                cached_tokens=cached,
                output_tokens=usage.get("output_tokens"),
                cost_usd=row.get("costUSD"),
            )
        for block in calls:
            call = {"key": block.get("id"), "tool": block.get("name"), "arguments": block["input"]}
            started = self.step(StepKind.TOOL_STARTED, None, **call)
            self._calls.put(str(started.key), started)
            yield started
        if self.subagent is None:
            said, reason = words(message.get("content")), message.get("stop_reason")
            ending = self.step(StepKind.TURN_ENDED, ok=not failed, message=said)
            self._ending = ending if said and not calls and reason != "tool_use" else None
            self._ending_is_sure = reason in ("end_turn", "stop_sequence")

    def _user(self, row: Row, content: object) -> Iterator[Step]:
        results = [block for block in objects(content) if block.get("type") == "tool_result"]
        for block in results:
            result = result_in(block.get("content", ""))
            if any(str(said).startswith(_DECLINED) for said in (row.get("toolUseResult"), result)):
                continue  # a call that a person declined never ran
            started = self._calls.get(str(block.get("tool_use_id")))
            yield self.step(
                StepKind.TOOL_CALL,
                key=block.get("tool_use_id"),
                started_at=started and started.at,
                tool=started and started.tool,
                arguments=started and started.arguments,
                result=result,
                ok=not block.get("is_error"),
            )
        said = words(content)
        if results or self.subagent or row.get("isMeta") or row.get("isCompactSummary"):
            return
        yield from self.flush(final=True)
        prompt = self.step(StepKind.PROMPT, key=row.get("uuid"), message=said)
        self._command = prompt if said.startswith("<command-") else None
        if said.startswith(_INTERRUPTED):
            yield self.step(StepKind.TURN_ENDED)
        elif content and not said.startswith(_NOT_PROMPTS):
            yield prompt
