"""Reads Claude Code's transcript, which has a row for each block of each message."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.clients.claude import subagents
from fleetward_collector.clients.claude.conventions import CONVENTIONS, TASK_NOTICE
from fleetward_collector.clients.claude.forks import ForkFilter
from fleetward_collector.clients.claude.messages import MessageReader, tool_results
from fleetward_collector.clients.claude.subagents import SubagentReader
from fleetward_collector.dialects.base import text
from fleetward_collector.steps import Step, StepKind, project_of
from fleetward_collector.transcripts.locator import first_row
from fleetward_collector.transcripts.reader import Row, TranscriptReader, part, time_of, words
from fleetward_core.content.json_values import json_object

_OWN_ROWS = (
    *("queue-operation", "attachment", "progress", "permission-mode", "last-prompt"),
    *("custom-title", "ai-title", "agent-name"),
)
_COMPACTION_FAILED = "<local-command-stderr>Error during compaction"


class ClaudeTranscript(TranscriptReader):
    client = "claude"

    def __init__(self, file: Path, conversation: str | None = None) -> None:
        super().__init__(file, conversation)
        self._forks, self._main = ForkFilter(), MessageReader(self.step)
        self._subagents: dict[str, SubagentReader] = {}
        self._delegations: BoundedMap[str] = BoundedMap(1000)  # sub-agents, by their parent's call
        self._notices: BoundedMap[bool] = BoundedMap(1000)
        self._queue: deque[Step] = deque(maxlen=100)  # messages that wait for the turn to take them
        self._taken: deque[str] = deque(maxlen=100)

    @staticmethod
    def recognises(row: Row) -> bool:
        """Other clients copy its envelope, so a session id proves nothing."""
        kind = row.get("type")
        is_message = kind in ("user", "assistant") and "content" in part(row, "message")
        is_own = is_message or kind in _OWN_ROWS or (kind == "system" and "isSidechain" in row)
        return ("sessionId" in row and is_own) or kind == "file-history-snapshot"

    def read(self, row: Row) -> Iterator[Step]:
        for own in self._forks.own_rows(row):
            yield from self._row(own)

    def flush(self, final: bool) -> Iterator[Step]:
        for row in self._forks.release() if final else ():
            yield from self._row(row)
        yield from self._main.flush(final)
        for reader in self._subagents.values():
            yield from reader.flush(final)

    def _row(self, row: Row) -> Iterator[Step]:
        self.conversation = text(row.get("sessionId")) or self.conversation
        self.at = time_of(row.get("timestamp")) or self.at
        self.project = self.project or project_of(row.get("cwd"))  # later rows follow a `cd`
        if row.get("agentId") == "model-calls":
            return  # the client's record of its side calls
        if row.get("isSidechain"):
            self.subagent = text(row.get("agentId")) or subagents.UNNAMED
        elif self.file.parent.name == "subagents":
            return  # a copy of its parent's history
        else:
            self.subagent = None
        said = words(row.get("content") or part(row, "message").get("content"))
        if row.get("type") in ("user", "queue-operation"):
            yield from self._subagent_ends(row, said)
        match row.get("type"), row.get("subtype"):
            case ("user" | "system", _) if said.startswith(_COMPACTION_FAILED):
                error = said.partition(">")[2].partition("</")[0]
                yield self.step(StepKind.COMPACTION, key=row.get("uuid"), ok=False, message=error)
            case ("user" | "assistant", _):
                reader = self._subagent(self.subagent) if self.subagent else self._main
                yield from reader.read(row, self.at)
            case ("progress", _) if part(row, "data").get("type") == "agent_progress":
                yield from self._progress(row, part(row, "data"))
            case ("queue-operation", _):
                yield from self._queue_operation(row, said)
            case ("attachment", _) if part(row, "attachment").get("type") == "queued_command":
                yield from self._queued_command(row, part(row, "attachment"))
            case (_, "compact_boundary"):
                yield self.step(StepKind.COMPACTION, key=row.get("uuid"), ok=True)
            case (_, "turn_duration"):
                yield from self._main.flush(final=True)

    def _subagent(self, name: str) -> SubagentReader:
        if name not in self._subagents:
            if name == self.subagent:
                about = first_row(self.file.with_name(f"agent-{name}.meta.json"), whole=True)
                parent = text(about.get("parentAgentId"))
            else:
                parent = self.subagent
            self._subagents[name] = SubagentReader(
                name, partial(self.step, subagent=name, parent=parent)
            )
        return self._subagents[name]

    def _progress(self, row: Row, progress: Row) -> Iterator[Step]:
        """Older versions copy a sub-agent's calls to here, with the ids of its own transcript."""
        if name := text(progress.get("agentId")):
            self._delegations.put(str(row.get("parentToolUseID")), name)
            message = part(progress, "message")
            self.at = time_of(message.get("timestamp")) or self.at
            yield from self._subagent(name).read(message, self.at)

    def _subagent_ends(self, row: Row, said: str) -> Iterator[Step]:
        yield from self._notice(said)
        result = part(row, "toolUseResult")
        if (ended := subagents.end_in_result(result)) and (name := text(ended[0])):
            yield from self._subagent(name).end(ended[1])
            return
        for block in tool_results(row):  # it was interrupted, failed or moved to the background
            name = self._delegations.get(str(block.get("tool_use_id")))
            if name and not (result.get("isAsync") and self.subagent_files()):
                yield from self._subagent(name).end(None)

    def _notice(self, said: str) -> Iterator[Step]:
        """A notice is written when it is queued, and again when the agent reads it."""
        if said.startswith(TASK_NOTICE) and not self._notices.get(identity := str(hash(said))):
            self._notices.put(identity, True)
            for name, ok, summary in subagents.ends_in_notice(said):
                yield from self._subagent(name).end(ok, summary)

    def _queue_operation(self, row: Row, said: str) -> Iterator[Step]:
        """In older versions, a removal is the only sign that a running turn took a message."""
        if row.get("operation") == "enqueue":
            self._queue.append(self.step(StepKind.PROMPT, message=said))
        elif row.get("operation") == "popAll":
            self._queue.clear()
        elif self._queue:
            prompt = next((one for one in self._queue if one.message == said), self._queue[0])
            self._queue.remove(prompt)
            is_taken = row.get("operation") == "remove" and "reason" not in row
            if is_taken and _is_from_a_person(prompt.message):
                self._taken.append(prompt.message)
                yield prompt

    def _queued_command(self, row: Row, command: Row) -> Iterator[Step]:
        said = words(command.get("prompt"))
        yield from self._notice(said)
        is_typed = command.get("commandMode", "prompt") == "prompt" and not command.get("isMeta")
        if said in self._taken:
            self._taken.remove(said)
        elif is_typed and self.subagent is None and _is_from_a_person(said):
            key = command.get("source_uuid") or row.get("uuid")
            yield self.step(StepKind.PROMPT, key=key, message=said)


def _is_from_a_person(said: str) -> bool:
    """The queue also holds commands, notices, and the start of each task as JSON."""
    is_machine_made = CONVENTIONS.is_automatic(said) or "task_id" in json_object(said)
    return bool(said) and not is_machine_made and not said.startswith(("/", "<bash-"))
