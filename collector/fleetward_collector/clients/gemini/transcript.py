"""Reads Gemini CLI's transcript (its "chat"), a change log that repeats a message as it grows.

Older versions keep one document, with the messages in a list.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fleetward_collector.bounded import BoundedMap, CallKeys
from fleetward_collector.clients.gemini.conventions import CONVENTIONS
from fleetward_collector.clients.gemini.dialect import call_likeness
from fleetward_collector.dialects.base import count, status_in, text
from fleetward_collector.importing.documents import loads
from fleetward_collector.steps import Step, StepKind, project_of
from fleetward_collector.transcripts.locator import CONVERSATION_ID
from fleetward_collector.transcripts.reader import (
    Row,
    TranscriptReader,
    digest_of,
    objects,
    part,
    time_of,
    words,
)

_PROCESS_LINES = re.compile(r"^(?:Process Group PGID|Background PIDs): .*\n?", re.MULTILINE)
_EXIT_CODE = re.compile(r"^Exit Code: (-?\d+)$", re.MULTILINE)
_TIMED_OUT = "Command was automatically cancelled because it exceeded the timeout"
_CONTEXT_ID = re.compile(r"[0-9a-f]{32}")  # the client's own opening message has no UUID

_HASH_LENGTH = 64


class GeminiTranscript(TranscriptReader):
    client = "gemini"

    def __init__(self, file: Path, conversation: str | None = None) -> None:
        super().__init__(file, conversation)
        self._keys, self._seen = CallKeys(), BoundedMap[bool]()
        self._ending: Step | None = None  # an answer is written before the calls that it makes

    @staticmethod
    def recognises(row: Row) -> bool:
        is_message = row.get("type") in ("user", "gemini") and row.keys() >= {"id", "content"}
        return is_message or row.keys() >= {"sessionId", "projectHash"}

    def read(self, row: Row) -> Iterator[Step]:
        if "projectHash" in row:
            self.conversation = text(row.get("sessionId"))
            self.at = self.began_at = time_of(row.get("startTime")) or self.at
            self.project = _project(self.file)
            folder = self.file.absolute().parent  # a sub-agent's is named after its parent
            if row.get("kind") == "subagent" and CONVERSATION_ID.fullmatch(folder.name):
                self.conversation, self.subagent = folder.name, self.conversation
        for message in objects(row.get("messages") or part(row, "$set").get("messages")) or [row]:
            if "id" in message:
                self.conversation = self.conversation or _logged_session(self.file)
                self.at = time_of(message.get("timestamp")) or self.at
                yield from self._message(message)

    def flush(self, final: bool) -> Iterator[Step]:
        if self._ending:
            yield self._ending
            self._ending = None

    def _is_new(self, *identity: object) -> bool:
        is_seen = self._seen.get(str(identity))
        self._seen.put(str(identity), True)
        return not is_seen

    def _message(self, message: Row) -> Iterator[Step]:
        kind, said = message.get("type"), words(message.get("content"))
        if kind == "gemini":
            yield from self._answer(message, said)
        elif self.subagent or not self._is_new(message["id"]):
            return
        elif kind == "user" and CONVENTIONS.is_automatic(said):
            yield from self.flush(final=True)
            yield self.step(StepKind.CONTINUED, key=message["id"], message=said)
        elif kind == "user" and _is_prompt(message, said):
            yield from self.flush(final=True)
            yield self.step(StepKind.PROMPT, key=message["id"], message=said)
        elif kind == "error" and said.startswith("[API Error"):
            yield self.step(StepKind.MODEL_CALL, ok=False, status_code=status_in(said))
            yield self.step(StepKind.TURN_ENDED, ok=False, message=said)
        elif kind == "info" and said.startswith("Request cancelled"):
            yield self.step(StepKind.TURN_ENDED)
        elif kind == "info" and said.startswith("A potential loop was detected"):
            yield self.step(StepKind.TURN_ENDED, ok=False, message=said)
            yield self.step(StepKind.LOOP_REPORTED)

    def _answer(self, message: Row, said: str) -> Iterator[Step]:
        tokens, calls = part(message, "tokens"), objects(message.get("toolCalls"))
        read = count(tokens.get("input"))
        written = count(tokens.get("output"), tokens.get("thoughts"))
        speaker, key = self.subagent or self.conversation, message["id"]
        if tokens:
            key = self._keys.key(message["id"], speaker, read, written)
        if tokens and self._is_new(message["id"]):
            yield self.step(
                StepKind.MODEL_CALL,
                key=key,
                ok=True,
                model=message.get("model"),
                input_tokens=read,
                cached_tokens=tokens.get("cached"),
                output_tokens=written,
            )
            if self.subagent is None:
                self._ending = (
                    self.step(StepKind.TURN_ENDED, ok=True, message=said) if said else None
                )
        for position, call in enumerate(calls):
            self._ending = None
            yield from self._call(call, (message["id"], call.get("id", position)), key)

    def _call(self, call: Row, identity: object, answer_key: object) -> Iterator[Step]:
        status, at = call.get("status"), time_of(call.get("timestamp"))
        named = {"tool": text(call.get("name")), "arguments": call.get("args")}
        if status in ("success", "error") and self._is_new(identity, "ended"):
            response = part(
                next(iter(objects(call.get("result"))), None), "functionResponse", "response"
            )
            result, ok = unwrapped(
                call.get("name"), response.get("error") or response.get("output")
            )
            if media := _media(objects(call.get("result"))):
                result = "\n".join([str(result or ""), *map(digest_of, media)])
            key = self._keys.key(identity, answer_key, call_likeness(**named))
            ok = ok and status == "success"
            yield self.step(
                StepKind.TOOL_CALL, at, key=key, started_at=self.at, result=result, ok=ok, **named
            )
        elif status == "cancelled" and self._is_new(identity, "ended"):
            yield self.step(StepKind.TOOL_SKIPPED, at, key=call.get("id"), tool=named["tool"])
        elif status in ("scheduled", "executing") and self._is_new(identity, "started"):
            yield self.step(StepKind.TOOL_STARTED, at, key=call.get("id"), **named)


def _media(result: list[Row]) -> list[Row]:
    """The images and files of a result, which are beside its response or inside it."""
    inner = [one for item in result for one in objects(part(item, "functionResponse").get("parts"))]
    return [one for one in (*result, *inner) if "inlineData" in one or "fileData" in one]


def _project(chat: Path) -> str | None:
    for folder in chat.absolute().parents[1:3]:  # a sub-agent's chat is one folder deeper
        with suppress(OSError, ValueError):
            return project_of((folder / ".project_root").read_text().strip())
    # With no marker, the folder has the project's name, or in older versions a hash of its path.
    name = next((each.parent.name for each in chat.absolute().parents if each.name == "chats"), "")
    return name if 0 < len(name) < _HASH_LENGTH else None


def _logged_session(chat: Path) -> str:
    """Recovers the session id of a chat that has lost its first row.

    When Gemini starts, it deletes other sessions' empty chats, and those sessions go on without a
    first row. The file's name has the start of the id, and the prompt log has all of it.
    """
    name = chat.name.partition(".")[0]
    with suppress(OSError, ValueError):
        for entry in objects(loads((chat.parent.parent / "logs.json").read_bytes())):
            if str(entry.get("sessionId"))[:8] == name[-8:]:
                return str(entry["sessionId"])
    return name


def _is_prompt(message: Row, said: str) -> bool:
    """Tool results, and what the client tells the model itself, are `user` messages too."""
    parts = [*objects(message.get("content")), *objects(message.get("displayContent"))]
    return not (
        any("functionResponse" in one for one in parts)
        or said.startswith(("<session_context>", "/"))
        or _CONTEXT_ID.fullmatch(str(message["id"]))
    )


def unwrapped(tool: object, output: Any) -> tuple[Any, bool]:
    """A tool's result without process ids, and whether it succeeded, judged by its exit code."""
    if isinstance(output, str) and output.endswith("</hook_context>"):
        output = output.rpartition("\n\n<hook_context>")[0] or output  # no part of the result
    if tool != "run_shell_command" or not isinstance(output, str):
        return output, True
    exit_codes = _EXIT_CODE.findall(output[-300:])
    ok = exit_codes[-1:] in ([], ["0"]) and _TIMED_OUT not in output[:300]
    return _PROCESS_LINES.sub("", output), ok
