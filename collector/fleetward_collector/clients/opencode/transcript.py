"""Reads an OpenCode session, from its database or from `opencode export`."""

from collections.abc import Iterator
from pathlib import Path

from fleetward_collector.bounded import BoundedMap, CallKeys
from fleetward_collector.clients.opencode import database
from fleetward_collector.clients.opencode.calls import has_succeeded, is_unique, was_skipped
from fleetward_collector.dialects.base import count, text
from fleetward_collector.steps import Step, StepKind, project_of
from fleetward_collector.transcripts.reader import (
    JUST_BEFORE_S,
    Row,
    TranscriptReader,
    objects,
    part,
    time_of,
    words,
)
from fleetward_core.events import Phase


class OpenCodeTranscript(TranscriptReader):
    """A message is rewritten as it grows, so each of its steps is given the first time it shows."""

    client = "opencode"

    def __init__(self, file: Path, conversation: str | None = None) -> None:
        super().__init__(file, conversation)
        self._given = BoundedMap[bool](5000)
        self._keys = CallKeys()
        self._since_ms = 0  # when the latest answer began; earlier messages no longer change

    @staticmethod
    def recognises(row: Row) -> bool:
        return str(part(row, "info").get("id")).startswith("ses_") and "messages" in row

    def fetch(self) -> Row:
        return database.export(self.file, self._since_ms)

    def subagent_files(self) -> list[Path]:
        try:
            return database.children_of(self.file)
        except OSError:  # `fetch` reports it
            return []

    def read(self, row: Row) -> Iterator[Step]:
        if not self.recognises(row):
            return
        session = part(row, "info")
        name, parent = text(session.get("id")), text(session.get("parentID"))
        self.conversation, self.subagent = parent or name, name if parent else None
        self.project = project_of(session.get("directory"))
        self.began_at = time_of(part(session, "time").get("created"))
        for message in objects(row.get("messages")):
            for step in self._message(part(message, "info"), objects(message.get("parts"))):
                if not self._given.get(identity := f"{step.kind} {step.key}"):
                    self._given.put(identity, True)
                    yield step

    def _message(self, info: Row, parts: list[Row]) -> Iterator[Step]:
        created = part(info, "time").get("created")
        self.at = time_of(created) or self.at
        if self.at < (self.began_at or 0):
            return  # a fork has copied it
        texts = [one for one in parts if one.get("type") == "text"]
        if info.get("role") == "assistant":
            self._since_ms = created if isinstance(created, int) else self._since_ms
            yield from self._answer(info, parts, words(texts))
        elif texts:  # they are written just after their message
            typed = [one for one in texts if not one.get("synthetic")]
            kind = StepKind.PROMPT if typed and not self.subagent else StepKind.CONTINUED
            yield self.step(kind, key=info.get("id"), message=words(typed or texts))

    def _answer(self, info: Row, parts: list[Row], said: str) -> Iterator[Step]:
        calls = [step for one in parts if one.get("type") == "tool" for step in self._call(one)]
        yield from calls
        key, ended_at = info.get("id"), time_of(part(info, "time").get("completed"))
        if ended_at is None:
            return
        if error := part(info, "error"):
            if error.get("name") == "MessageAbortedError":
                yield self.step(StepKind.TURN_ENDED, ended_at, key=key)
                return
            data = part(error, "data")
            failure: Row = {"key": key, "ok": False, "status_code": data.get("statusCode")}
            yield self.step(StepKind.MODEL_CALL, ended_at - JUST_BEFORE_S, **failure)
            yield self.step(StepKind.TURN_ENDED, ended_at, message=data.get("message"), **failure)
            return
        tokens, cache = part(info, "tokens"), part(info, "tokens", "cache")
        read = count(tokens.get("input"), cache.get("read"), cache.get("write"))
        written = count(tokens.get("output"), tokens.get("reasoning"))
        yield self.step(
            StepKind.MODEL_CALL,
            (calls[0].at if calls else ended_at) - JUST_BEFORE_S,
            key=self._keys.key(key, self.subagent or self.conversation, read, written),
            started_at=self.at,
            ok=True,
            phase=Phase.TOOL if calls else Phase.UNKNOWN,
            model=info.get("modelID"),
            input_tokens=read,
            cached_tokens=cache.get("read"),
            cache_write_tokens=cache.get("write"),
            output_tokens=written,
            cost_usd=info.get("cost") or None,
        )
        if info.get("summary") is True:
            yield self.step(StepKind.COMPACTION, ended_at, key=key, ok=True)
        elif any(call.kind == StepKind.TOOL_SKIPPED for call in calls):
            yield self.step(StepKind.TURN_ENDED, ended_at, key=key)
        elif not calls and info.get("finish") != "tool-calls":
            yield self.step(StepKind.TURN_ENDED, ended_at, key=key, ok=True, message=said)

    def _call(self, piece: Row) -> Iterator[Step]:
        state = part(piece, "state")
        started_at, ended_at = (time_of(part(state, "time").get(key)) for key in ("start", "end"))
        if started_at is None:
            return
        key = piece.get("callID")
        call: Row = {
            "key": key if is_unique(key) else f"{self.at} {key}",
            "tool": piece.get("tool"),
        }
        yield self.step(StepKind.TOOL_STARTED, started_at, arguments=state.get("input"), **call)
        if ended_at is None:
            return
        error, output = state.get("error"), state.get("output")
        if was_skipped(error, output):
            yield self.step(StepKind.TOOL_SKIPPED, ended_at, started_at=started_at, **call)
            return
        ok = state.get("status") != "error" and has_succeeded(state)
        outcome: Row = {"arguments": state.get("input"), "result": error or output, "ok": ok}
        yield self.step(StepKind.TOOL_CALL, ended_at, started_at=started_at, **call, **outcome)
