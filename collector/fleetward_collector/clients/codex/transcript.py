"""Reads Codex's transcript (its "rollout"), whose rows are `{timestamp, type, payload}`."""

import re
from collections.abc import Iterator
from pathlib import Path

from fleetward_collector.bounded import BoundedMap, CallKeys
from fleetward_collector.clients.codex import scripts, threads
from fleetward_collector.clients.codex.conventions import CONVENTIONS, SPAWN_TOOL
from fleetward_collector.dialects.base import count, status_in, text
from fleetward_collector.steps import Step, StepKind, project_of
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
_COMPACTION_FAILED = re.compile(r"Error running (?:\w+ )?compact")
_ECHO_S = 1  # some versions write a prompt in two forms


class CodexTranscript(TranscriptReader):
    client = "codex"

    def __init__(self, file: Path, conversation: str | None = None) -> None:
        super().__init__(file, conversation)
        self._keys, self._calls = CallKeys(), BoundedMap[Step](1000)
        self._scripts = scripts.Scripts()
        self._model: str | None = None
        self._total: Row = {}
        self._answered: tuple[float, Phase] | None = None
        self._prompt: Step | None = None
        self._ending: Step | None = None  # for versions that do not mark the end of a turn
        self._copy: threads.CopiedHistory | None = None
        self._turn_id: object = None
        self._unprompted: Step | None = None  # the start of a turn that has had no message yet
        self._has_failed = self._has_spawned = self._is_running = False

    @staticmethod
    def recognises(row: Row) -> bool:
        return row.get("type") in _ROW_TYPES and "payload" in row

    def read(self, row: Row) -> Iterator[Step]:
        self.at, payload = time_of(row.get("timestamp")) or self.at, part(row, "payload")
        if row.get("type") == "session_meta" and self._copy is None:  # a fork copies its parent's
            self._session(payload)
        elif row.get("type") == "turn_context":
            self._model = text(payload.get("model"))
        elif self._copy and self._copy.includes(row, self.at):
            self._total = part(payload, "info", "total_token_usage") or self._total
        else:
            yield from self._own_row(row, payload)

    def subagent_files(self) -> list[Path]:
        if not self._has_spawned:  # looking means reading the start of every later rollout
            return []
        return sorted(threads.subagent_rollouts(self.file, self.conversation))

    def _session(self, session: Row) -> None:
        self.conversation, self.project = text(session.get("id")), project_of(session.get("cwd"))
        self.began_at = time_of(session.get("timestamp")) or self.at
        self._copy = threads.CopiedHistory(session, self.began_at, self.at)
        if root := threads.root_of(session, self.file):
            self.conversation, self.subagent = root, self.conversation
            self.parent = None if (parent := threads.parent_of(session)) == root else parent

    def _own_row(self, row: Row, payload: Row) -> Iterator[Step]:
        match row.get("type"):
            case "response_item":
                is_summary = bool(part(row, "metadata").get("compaction_output"))
                yield from () if is_summary else self._item(payload)
            case "compacted":
                yield self.step(StepKind.COMPACTION, ok=True)
            case "event_msg" if payload.get("type") == "token_count":
                yield from self._model_call(part(payload, "info"))
            case "event_msg":
                yield from self._turn(payload)

    def flush(self, final: bool) -> Iterator[Step]:
        if self._ending and final:
            yield self._ending
            self._ending = None

    def _item(self, item: Row) -> Iterator[Step]:
        kind, key = str(item.get("type")), item.get("call_id")
        if self._unprompted and (kind in _CALLS or item.get("role") == "assistant"):
            yield self._unprompted
            self._unprompted, self._is_running = None, True
        if kind in _CALLS:
            self._answered, self._ending = (max(self.at - JUST_BEFORE_S, 0), Phase.TOOL), None
            arguments = item.get("arguments") or item.get("input") or item.get("action")
            tool, arguments = scripts.call_of(item.get("name", "shell"), arguments)
            self._has_spawned |= str(tool).endswith(SPAWN_TOOL)
            call = self.step(StepKind.TOOL_STARTED, key=key, tool=tool, arguments=arguments)
            self._calls.put(str(key), call)
            yield call
        elif kind.removesuffix("_output") in _CALLS:
            yield self._result(key, item.get("output"))
        elif item.get("role") == "assistant":
            self._answered = (self.at, Phase.UNKNOWN)
            self._ending = self.step(StepKind.TURN_ENDED, message=words(item.get("content")))
        elif item.get("role") == "user" and CONVENTIONS.is_automatic(words(item.get("content"))):
            yield from self.flush(final=True)  # a hook refuses an answer inside the same turn
            yield self._message(StepKind.CONTINUED, words(item.get("content")))

    def _result(self, key: object, output: object) -> Step:
        started = self._calls.get(str(key))
        tool, arguments, outcome = self._scripts.result(
            started and started.tool, started and started.arguments, result_in(output)
        )
        call: Row = {"key": key, "started_at": started and started.at, "tool": tool}
        if outcome.declined:
            return self.step(StepKind.TOOL_SKIPPED, **call)
        return self.step(
            StepKind.TOOL_CALL,
            arguments=arguments,
            result=outcome.output,
            ok=outcome.ok is not False,
            waits=outcome.still_running,
            **call,
        )

    def _message(self, kind: StepKind, said: str) -> Step:
        """What a sub-agent is told comes from its parent, and starts or continues its run."""
        if self.subagent:
            kind = StepKind.CONTINUED if self._is_running else StepKind.RUN_STARTED
        self._unprompted, self._is_running, self._has_failed = None, True, False
        self._prompt = self.step(kind, message=said)
        return self._prompt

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
            context_window=info.get("model_context_window"),
        )

    def _turn(self, event: Row) -> Iterator[Step]:
        kind, item = event.get("type"), part(event, "item")
        if kind == "user_message" or (kind, item.get("type")) == ("item_completed", "UserMessage"):
            said, before = words(event.get("message") or item.get("content")), self._prompt
            if not (before and before.message == said and self.at - before.at < _ECHO_S):
                if not self.records_every_end:  # else an open turn is being steered
                    yield from self.flush(final=True)
                yield self._message(StepKind.PROMPT, said)
        elif kind == "item_completed" and scripts.is_inner(item.get("id")):
            self._scripts.command_ended(item.get("status") != "failed")
        elif kind in threads.TURN_STARTS:
            self.records_every_end, self._has_failed = True, False
            self._turn_id, self._is_running = event.get("turn_id"), bool(self.subagent)
            if self.subagent:
                yield self.step(StepKind.RUN_STARTED, key=self._turn_id)
            else:
                self._unprompted = self.step(StepKind.CONTINUED, key=self._turn_id)
        elif kind == "error":  # older versions leave it out of the turn's end
            yield from self._failure(event.get("message"), None)
        elif kind in ("task_complete", "turn_complete", "turn_aborted"):
            self._turn_id, started_at = event.get("turn_id"), time_of(event.get("started_at"))
            if error := part(event, "error"):
                yield from self._failure(error.get("message"), started_at)
            elif not (self._has_failed and event.get("last_agent_message") is None):
                yield self.step(
                    StepKind.TURN_ENDED,
                    key=self._turn_id,
                    started_at=started_at,
                    ok=None if kind == "turn_aborted" else True,
                    message=event.get("last_agent_message"),
                )
            self._ending, self._unprompted, self._is_running = None, None, False

    def _failure(self, error: object, started_at: float | None) -> Iterator[Step]:
        if self._has_failed:
            return
        self._ending, self._has_failed = None, True
        if _COMPACTION_FAILED.match(str(error)):
            yield self.step(StepKind.COMPACTION, ok=False, message=error)
        yield self.step(
            StepKind.MODEL_CALL, ok=False, model=self._model, status_code=status_in(error)
        )
        yield self.step(
            StepKind.TURN_ENDED, key=self._turn_id, started_at=started_at, ok=False, message=error
        )
