"""Verifies completed tasks by their artifacts and acceptance commands, once and after each edit.

Commands run in a thread, so that a slow test suite does not delay the supervisor's tick.
"""

import re
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from fleetward_core.events import digest
from fleetward_core.settings.board import CheckSettings
from fleetward_taskboard.live.state import TaskHistory
from fleetward_taskboard.task import BoardTask, TaskStatus
from fleetward_taskboard.verification import checks_for, completion_flaw, failed_checks

_RETRY_S = 300  # before rechecking a task that failed its checks but was not reopened

_Completion = tuple[str, float, int | None]  # a task's id, when it was completed, and its wording


class Acceptance:
    """Runs acceptance checks in the background, and remembers their results."""

    def __init__(self, project: Path | None, checks: tuple[CheckSettings, ...]) -> None:
        self._project = project
        self._checks = checks
        self._pool = ThreadPoolExecutor(1, thread_name_prefix="acceptance")
        self._stopping = threading.Event()
        self._running: tuple[list[_Completion], Future[dict[str, str]]] | None = None
        # For each completion: why its commands failed (None if they passed), and when we learned.
        self._results: dict[_Completion, tuple[str | None, float]] = {}

    def flaws(
        self, tasks: list[BoardTask], histories: dict[str, TaskHistory], now: float
    ) -> dict[str, str]:
        """Marks passing tasks as verified, and returns why the others failed, by task id.

        A task whose commands are still running is neither verified nor failed.
        """
        self._collect(now)
        for task in tasks:
            _notice_edit(task, histories[task.id])
        flaws, due = {}, {}
        unverified = {
            (task.id, histories[task.id].changed_at, histories[task.id].wording): task
            for task in tasks
            if task.status == TaskStatus.COMPLETED and not histories[task.id].verified
        }
        self._results = {key: self._results[key] for key in self._results.keys() & unverified}
        for completion, task in unverified.items():
            if self._project and (flaw := completion_flaw(self._project, task)):
                flaws[task.id] = flaw
            elif self._project is None or not checks_for(task, self._checks):
                histories[task.id].verified = True
            elif completion not in self._results:
                due[completion] = task
            elif failure := self._results[completion][0]:
                flaws[task.id] = failure
                due |= {completion: task} if now - self._results[completion][1] > _RETRY_S else {}
            else:
                histories[task.id].verified = True
        if due and self._project and self._running is None:
            work = (self._project, list(due.values()), self._checks, self._stopping)
            self._running = list(due), self._pool.submit(failed_checks, *work)
        return flaws

    def close(self) -> None:
        self._stopping.set()
        self._pool.shutdown()

    def _collect(self, now: float) -> None:
        if self._running and self._running[1].done():
            (completions, outcome), self._running = self._running, None
            self._results |= {key: (outcome.result().get(key[0]), now) for key in completions}


def _notice_edit(task: BoardTask, history: TaskHistory) -> None:
    """An edited task is verified again. A change of layout alone is no edit."""
    if task.status == TaskStatus.COMPLETED:
        wording = digest(*re.findall(r"\w+", task.text), *task.artifacts, *task.open_subtasks)
        history.verified &= history.wording in (None, wording)
        history.wording = wording
