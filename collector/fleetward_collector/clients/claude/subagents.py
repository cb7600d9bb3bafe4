"""Reads a Claude Code sub-agent's run: its work, and what its parent records of its end."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from fleetward_collector.clients.claude.conventions import TASK_NOTICE
from fleetward_collector.clients.claude.messages import MessageReader
from fleetward_collector.steps import Step, StepKind
from fleetward_collector.transcripts.reader import Row, part, words

UNNAMED = "helper"  # early versions give a sub-agent no id

# The client's own jobs, such as a compaction, have a label in their id. No end of theirs is told.
_INTERNAL = re.compile(r"a(?:compact|prompt_suggestion|aside_question)-")
_AGENT_ID = re.compile(r"a[\w-]+")  # a shell task's id starts with another letter
_NOTICE_FIELD = re.compile(r"<(task-id|status|summary)>(.*?)</\1>", re.DOTALL)
_OUTCOMES = {"completed": True, "failed": False, "killed": None, "stopped": None}


class SubagentReader:
    """Reads one sub-agent's messages. What it is told starts or resumes its run."""

    def __init__(self, name: str, step: Callable[..., Step]) -> None:
        self._name, self._step = name, step
        self._messages = MessageReader(step)
        self._is_announced = name != UNNAMED and not _INTERNAL.match(name)
        self._has_started = self._is_running = False

    def read(self, row: Row, at: float) -> Iterator[Step]:
        if not self._has_started and row.get("type") in ("user", "assistant"):
            self._has_started = self._is_running = True
            job = words(part(row, "message").get("content")) if row["type"] == "user" else None
            if self._is_announced and job != "Warmup":
                yield self._step(StepKind.RUN_STARTED, key=self._name, message=job)
            if job:
                return
        yield from self._as_run(self._messages.read(row, at))

    def flush(self, final: bool) -> Iterator[Step]:
        return self._as_run(self._messages.flush(final))

    def end(self, ok: bool | None, error: Any = None) -> Iterator[Step]:
        """Ends the run on its parent's word, unless its own last message has."""
        was_running = self._is_running
        yield from self.flush(final=True)
        if self._is_running or not (was_running or self._has_started):
            self._is_running = False
            yield self._step(StepKind.TURN_ENDED, ok=ok, message=error if ok is False else None)

    def _as_run(self, steps: Iterable[Step]) -> Iterator[Step]:
        for step in steps:
            if step.kind not in (StepKind.PROMPT, StepKind.CONTINUED):
                self._is_running &= step.kind != StepKind.TURN_ENDED
                yield step
            elif self._is_running:
                yield replace(step, kind=StepKind.CONTINUED)
            elif self._is_announced:
                self._is_running = True
                yield replace(step, kind=StepKind.RUN_STARTED)


def ends_in_notice(notice: str) -> Iterator[tuple[str, bool | None, str | None]]:
    """The sub-agents that a background task's notice says have ended: id, outcome and summary."""
    for one in notice.split(TASK_NOTICE)[1:]:
        # The first of each is the client's. The sub-agent's answer follows them.
        fields = dict(reversed(_NOTICE_FIELD.findall(one)))
        if fields.get("status") in _OUTCOMES and _AGENT_ID.fullmatch(fields.get("task-id", "")):
            yield fields["task-id"], _OUTCOMES[fields["status"]], fields.get("summary")


def end_in_result(result: Row) -> tuple[Any, bool | None] | None:
    """The sub-agent that a tool's result says has ended, and its outcome."""
    task = part(result, "task") or result
    if result.get("agentId") and result.get("status") == "completed":
        return result["agentId"], True
    status = str(task.get("status", "stopped"))  # the result of stopping a task has none
    if task.get("task_type") == "local_agent" and status in _OUTCOMES:
        return task.get("task_id"), _OUTCOMES[status]
    return None
