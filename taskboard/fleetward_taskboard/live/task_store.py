"""The daemon's access to tasks.md: rereads it, records its changes as events, and edits it."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from fleetward_collector.own_records import own_event
from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind, TelemetryEvent, digest
from fleetward_core.home import Home
from fleetward_core.records import Batch
from fleetward_core.settings.board import BoardSettings
from fleetward_core.vocabulary import BOARD, TASK_PREFIX
from fleetward_store.writer import Writer
from fleetward_taskboard import edits
from fleetward_taskboard.edits import Edit
from fleetward_taskboard.file.document import TaskDocument
from fleetward_taskboard.file.storage import TaskFile, UnsettledError
from fleetward_taskboard.live.acceptance import Acceptance
from fleetward_taskboard.live.state import BoardState
from fleetward_taskboard.offline_check import find_file
from fleetward_taskboard.plan import Plan, overall_progress
from fleetward_taskboard.task import BoardTask, TaskStatus

CUT_SHORT_S = 30  # how long a truncated file is assumed to be half written

T = TypeVar("T")


class TaskStore:
    """Holds the current task document and the board's saved state.

    If no project is configured, reported tasks are kept in a tasks.md in the home folder.
    """

    def __init__(
        self, home: Home, settings: BoardSettings, writer: Writer, clock: Callable[[], float]
    ) -> None:
        self.clock = clock
        self.lock = threading.RLock()
        self._folder = home.folder("board")
        own = TaskFile(self._folder / "tasks.md")
        self.file = find_file(settings.project) if settings.project else own
        self.project = self.file.path.parent if settings.project else None
        self._state_file = self._folder / f"{digest(self.file.path) % 2**64:016x}.json"
        self.state = BoardState.load(self._state_file)
        self.document = TaskDocument(b"")  # the last undamaged version
        self.error_message: str | None = None  # why the file cannot be used now
        self.flaws: dict[str, str] = {}
        self.updated_at: float | None = None
        self._writer = writer
        self._acceptance = Acceptance(self.project, settings.checks)
        self._saved = self.state.model_dump_json()
        self._touched_at = 0.0
        self._cut_at: float | None = None
        self._overall: tuple[int, float | None] | None = None
        self._events: list[TelemetryEvent] = []

    @property
    def is_in_use(self) -> bool:
        return self.project is not None or self.file.path.exists()

    def plan(self) -> Plan:
        traces = self.state.traces
        completed = (task.id for task in self.document.tasks if task.status == TaskStatus.COMPLETED)
        return Plan(self.document, {name for name in completed if not traces[name].verified})

    def refresh(self) -> None:
        with self.lock:
            try:
                if (touched_at := self.file.touched_at()) != self._touched_at:
                    self._touched_at, self.updated_at = touched_at, self.clock()
                content = self.file.read_if_stable()
                if content is not None:
                    is_same = content == self.document.content() != b""
                    self._accept(self.document if is_same else TaskDocument(content))
            except FleetwardError as error:
                self.error_message = str(error)
            self.save()

    def edit(self, decide: Callable[[Plan], tuple[list[Edit], T]]) -> T:
        """Applies the edits that `decide` returns, calling it again after a concurrent write."""

        def change(document: TaskDocument) -> tuple[TaskDocument, T]:
            self._accept(TaskDocument(document.content()))
            chosen, result = decide(self.plan())
            edits.apply(document, chosen)
            return document, result

        with self.lock:
            if not self.is_in_use:
                self.file.path.write_text("# Tasks that were reported to fleetward\n")
            document, result = self.file.edit(change)
            if document.content() != self.document.content():
                self._touched_at, self.updated_at = self.file.touched_at(), self.clock()
            self._observe(document, ours=True)
            self.save()
            return result

    def record(self, kind: EventKind, instance: str, **fields: Any) -> None:
        event = own_event(kind, instance, self.clock(), **fields)
        event.id = digest(event.id, *fields.values())  # a read and an edit can share a timestamp
        with self.lock:
            self._events.append(event)

    def save(self) -> None:
        with self.lock:
            if self._events:
                self._writer.write(Batch(events=list(self._events)))
                self._events.clear()
            if (text := self.state.model_dump_json()) != self._saved:
                draft = self._state_file.with_suffix(".new")
                draft.write_text(text, "utf-8")
                draft.replace(self._state_file)
                self._saved = text

    def own_file(self, name: str) -> Path:
        return self._folder / name

    def close(self) -> None:
        self._acceptance.close()

    def _accept(self, document: TaskDocument) -> None:
        if damage := document.damage:
            raise UnsettledError(f"{self.file.path}:{damage.line}: {damage.message}")
        has_lost_tasks = len(document.tasks) < len(self.document.tasks)
        if has_lost_tasks and self.document.content().startswith(document.content()):
            self._cut_at = self._cut_at or self.clock()
            if self.clock() - self._cut_at < CUT_SHORT_S:
                raise UnsettledError(f"{self.file.path} has lost its end, and may be half written")
        self._cut_at = self.error_message = None
        self._observe(document, ours=False)

    def _observe(self, document: TaskDocument, ours: bool) -> None:
        self.document, now, tasks = document, self.clock(), document.tasks
        changed = self.state.observe(tasks, now, ours)
        for task, was in changed:
            facts = {"name": task.status, "amount": task.progress, "role": task.role}
            self.record(
                EventKind.TASK, subject_of(task), detail=_describe_change(task, was), **facts
            )
        sound = [task for task in tasks if document.is_valid(task)]
        self.flaws = self._acceptance.flaws(sound, self.state.traces, now)
        overall = overall_progress(tasks, self.flaws)
        if overall != self._overall and overall[1] is not None:
            detail = f"{overall[0]} of {len(tasks)} completed"
            self.record(
                EventKind.TASK, BOARD, name="progress", amount=round(overall[1]), detail=detail
            )
        self._overall = overall


def subject_of(task: BoardTask | None) -> str:
    """Returns the name that a task's events and incidents use in place of an instance name."""
    return TASK_PREFIX + task.id if task else BOARD


def _describe_change(task: BoardTask, was: TaskStatus | None) -> str:
    move = f"{was} -> {task.status}" if was and was != task.status else f"{task.status}"
    return move + (f", with {task.agent}" if task.agent else "")
