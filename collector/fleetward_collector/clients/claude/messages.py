"""Turns the messages of one Claude Code agent, the main one or a sub-agent, into steps."""

from collections.abc import Callable, Iterator

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.clients.claude.conventions import CANCELLED, CONVENTIONS
from fleetward_collector.clients.claude.usage import advisor_calls, tokens_of
from fleetward_collector.dialects.base import status_in
from fleetward_collector.steps import Step, StepKind
from fleetward_collector.transcripts.reader import (
    JUST_BEFORE_S,
    Row,
    objects,
    part,
    result_in,
    words,
)
from fleetward_core.events import Phase

_INTERRUPTED = "[Request interrupted"
_NOT_PROMPTS = ("<command-", "<local-command", "<bash-", "Caveat: The messages below")
_DECLINED = ("User rejected tool use", "The user doesn't want to", _INTERRUPTED)
_AUTOMATIC_ORIGINS = ("task-notification", "auto-continuation")


class MessageReader:
    """Reads `user` and `assistant` rows. `step` dates a step and says whose it is."""

    def __init__(self, step: Callable[..., Step]) -> None:
        self._step = step
        self._calls: BoundedMap[Step] = BoundedMap(1000)
        # Each row of a message repeats its usage, and only the last has all of it.
        self._answer: Step | None = None
        self._answer_is_whole = False
        self._advice: list[Step] = []  # the advisor's calls within that answer
        self._ending: Step | None = None  # how the turn ends, if nothing more comes
        self._ending_is_sure = False
        self._command: Step | None = None  # a slash command is a prompt only if the model answers

    def read(self, row: Row, at: float) -> Iterator[Step]:
        if row.get("type") == "assistant":
            yield from self._assistant(row, part(row, "message"), at)
        elif row.get("type") == "user":
            yield from self._user(row, part(row, "message").get("content"))

    def flush(self, final: bool) -> Iterator[Step]:
        if self._answer and (final or self._answer_is_whole):
            yield from (*self._advice, self._answer)
            self._answer = None
        if self._ending and (final or self._ending_is_sure):
            yield self._ending
            self._ending = None

    def _assistant(self, row: Row, message: Row, at: float) -> Iterator[Step]:
        if self._command:
            yield self._command
            self._command = None
        key = row.get("requestId") or message.get("id") or row.get("uuid")
        if self._answer and self._answer.key != key:
            yield from (*self._advice, self._answer)
            self._answer = None
        said, reason = words(message.get("content")), message.get("stop_reason")
        if row.get("isApiErrorMessage"):
            yield from self._error(row, key, said)
            return
        usage = part(message, "usage")
        calls = [block for block in objects(message.get("content")) if "input" in block]
        if message.get("model") != "<synthetic>":
            self._answer_is_whole = reason is not None
            self._answer = self._step(
                StepKind.MODEL_CALL,
                max(at - JUST_BEFORE_S, 0),
                key=key,
                ok=True,
                phase=Phase.TOOL if calls else Phase.UNKNOWN,
                model=message.get("model"),
                cost_usd=row.get("costUSD"),
                **tokens_of(usage),
            )
            self._advice = advisor_calls(self._answer, usage)
        for block in calls:
            call = {"key": block.get("id"), "tool": block.get("name"), "arguments": block["input"]}
            started = self._step(StepKind.TOOL_STARTED, None, **call)
            self._calls.put(str(started.key), started)
            yield started
        ending = self._step(StepKind.TURN_ENDED, ok=True, message=said)
        self._ending = ending if said and not calls and reason != "tool_use" else None
        self._ending_is_sure = reason in ("end_turn", "stop_sequence")

    def _error(self, row: Row, key: object, said: str) -> Iterator[Step]:
        """Claude Code writes this row once it has given up the request."""
        status = row.get("apiErrorStatus") or status_in(said)
        if failure := part(row, "apiErrorParams").get("compaction_error"):
            yield self._step(StepKind.COMPACTION, key=key, ok=False, message=failure)
        yield self._step(StepKind.MODEL_CALL, key=key, ok=False, status_code=status)
        self._ending = self._step(StepKind.TURN_ENDED, ok=False, message=said, status_code=status)
        self._ending_is_sure = True

    def _user(self, row: Row, content: object) -> Iterator[Step]:
        if results := tool_results(row):
            yield from (self._result(row, block) for block in results)
            return
        said = words(content)
        is_automatic = (
            CONVENTIONS.is_automatic(said) or part(row, "origin").get("kind") in _AUTOMATIC_ORIGINS
        )
        # Other meta rows add to a prompt or to a result, unless they are marked as starting a turn.
        if row.get("isCompactSummary") or (
            row.get("isMeta") and not (is_automatic or "turnOrigin" in row)
        ):
            return
        yield from self.flush(final=True)
        kind = StepKind.CONTINUED if is_automatic or row.get("isMeta") else StepKind.PROMPT
        prompt = self._step(kind, key=row.get("uuid"), message=said)
        self._command = prompt if said.startswith("<command-") else None
        if said.startswith(_INTERRUPTED):
            yield self._step(StepKind.TURN_ENDED)
        elif content and not said.startswith(_NOT_PROMPTS):
            yield prompt

    def _result(self, row: Row, block: Row) -> Step:
        result = result_in(block.get("content", ""))
        started = self._calls.get(str(block.get("tool_use_id")))
        call = {
            "key": block.get("tool_use_id"),
            "started_at": started and started.at,
            "tool": started and started.tool,
        }
        texts = (said for said in (row.get("toolUseResult"), result) if isinstance(said, str))
        if any(said.startswith(_DECLINED) for said in texts):
            return self._step(StepKind.TOOL_SKIPPED, **call)
        failed = bool(block.get("is_error"))
        if failed and str(result).removeprefix("<tool_use_error>").startswith(CANCELLED):
            return self._step(StepKind.TOOL_SKIPPED, phase=Phase.MODEL, **call)
        arguments = started and started.arguments
        return self._step(
            StepKind.TOOL_CALL, arguments=arguments, result=result, ok=not failed, **call
        )


def tool_results(row: Row) -> list[Row]:
    blocks = objects(part(row, "message").get("content"))
    return [block for block in blocks if block.get("type") == "tool_result"]
