"""The board operations that agents and orchestrators call: claim, update, finish and report.

These edits are the caller's own rather than remedies, so the supervisor's mode does not apply.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_taskboard import edits
from fleetward_taskboard.edits import Edit
from fleetward_taskboard.file.markup import FieldName
from fleetward_taskboard.live.board import LiveBoard
from fleetward_taskboard.live.scheduler import is_flapping
from fleetward_taskboard.live.state import ReportedStatus, agrees
from fleetward_taskboard.live.workers import role_of, suits
from fleetward_taskboard.offline_check import task_row
from fleetward_taskboard.plan import Plan
from fleetward_taskboard.task import BoardTask, TaskStatus
from fleetward_taskboard.verification import completion_flaw

_REPORTED = "report"  # the `Added By` value of a task that an orchestrator reported
_ID = re.compile(r"\w(?:[\w./-]{0,98}\w)?")

_Choice = tuple[list[Edit], str | None]  # the edits, and the id of the task to return


class TaskOperations:
    """Carries out agents' and orchestrators' requests as edits of the task file."""

    def __init__(self, board: LiveBoard, is_paused: Callable[[str], bool]) -> None:
        self._board = board
        self._task_store = board.task_store
        self._is_paused = is_paused

    def claim(self, agent: str, wanted: str | None) -> Row | None:
        """Starts a task for the agent. One that it holds comes first, so retries are safe."""
        task_store = self._task_store
        if not task_store.is_in_use and wanted is None:
            return None

        def decide(plan: Plan) -> _Choice:
            task_store.state.claimers.add(agent)
            own = [task for task in plan.held if task.is_held_by(agent)]
            own.sort(key=lambda task: task.status != TaskStatus.IN_PROGRESS)
            if wanted is not None:
                task = _find(plan, wanted)
                if task not in own and (why_not := self._refusal(plan, task, agent)):
                    raise FleetwardError(f"{task.id} cannot be claimed: {why_not}")
            else:
                free = (task for task in plan.queue() if not self._refusal(plan, task, agent))
                if (found := next(iter(own), None) or next(free, None)) is None:
                    return [], None
                task = found
            is_started = task.status == TaskStatus.IN_PROGRESS
            return [] if is_started else [edits.start(task, agent, task_store.clock())], task.id

        return self._edit_and_describe(decide)

    def update(
        self,
        agent: str,
        name: str,
        status: TaskStatus | None,
        progress: int | None,
        blocker: str | None,
    ) -> Row | None:
        status = status or (TaskStatus.BLOCKED if blocker else TaskStatus.IN_PROGRESS)
        if status in (TaskStatus.COMPLETED, TaskStatus.ASSIGNED, TaskStatus.PENDING):
            raise FleetwardError(
                "an update can set in_progress, blocked, review, failed or ready; finish completes"
            )
        if status == TaskStatus.BLOCKED and not blocker:
            raise FleetwardError("say in `blocker` why the task is blocked")

        def decide(plan: Plan) -> _Choice:
            task = _held_task(plan, name, agent)
            fields = dict(edits.move(task, status, agent).changes[task.id])
            fields |= {} if progress is None else {FieldName.PROGRESS: str(progress)}
            fields |= {FieldName.BLOCKER: blocker} if blocker else {}
            self._task_store.state.traces[task.id].changed_at = self._task_store.clock()
            return [Edit("update", {task.id: fields})], task.id

        return self._edit_and_describe(decide)

    def finish(self, agent: str, name: str, artifacts: Sequence[str]) -> Row | None:
        """Completes a task. Its artifacts are checked now, and its acceptance commands later."""
        project = self._task_store.project

        def decide(plan: Plan) -> _Choice:
            if (task := _find(plan, name)).status == TaskStatus.COMPLETED and task.agent == agent:
                return [], task.id  # a retry: the first response may have been lost
            task = _held_task(plan, name, agent)
            every = tuple(dict.fromkeys((*task.artifacts, *artifacts)))
            if project and (flaw := completion_flaw(project, replace(task, artifacts=every))):
                raise FleetwardError(f"{task.id} is not finished: {flaw}")
            return [edits.complete(task, every, self._task_store.clock())], task.id

        return self._edit_and_describe(decide)

    def report(
        self,
        name: str,
        status: TaskStatus | None,
        agent: str | None,
        title: str | None,
        role: str | None,
        dependencies: Sequence[str],
        artifacts: Sequence[str],
    ) -> Row | None:
        """Records an orchestrator's view of a task, adding the task if it is new.

        A report does not overwrite a task that people wrote or that another agent holds. It is kept
        as a disagreement with the file, which the board settles later.
        """
        task_store = self._task_store

        def decide(plan: Plan) -> _Choice:
            task = plan.document.find(name)
            if task is None:
                if not _ID.fullmatch(name):
                    raise FleetwardError(f"{name!r} cannot be an id: use letters, digits, - and _")
                fields = {
                    FieldName.TITLE: title,
                    FieldName.STATUS: status
                    or (TaskStatus.PENDING if dependencies else TaskStatus.READY),
                    FieldName.AGENT: agent,
                    FieldName.ROLE: role,
                    FieldName.DEPENDENCIES: ", ".join(dependencies) or "none",
                    FieldName.ARTIFACTS: edits.listed(artifacts) or None,
                    FieldName.ADDED_BY: _REPORTED,
                }
                return [Edit("add", additions={name: fields})], name
            if status is None:
                return [], task.id
            report = ReportedStatus(status=status, agent=agent, at=task_store.clock())
            task_store.state.reports.pop(task.id, None)
            if agrees(report, task):
                return [], task.id
            is_uncontested = task.holder is None or agent is None or task.is_held_by(agent)
            if task.added_by == _REPORTED and is_uncontested and not task.is_quarantined:
                return [edits.move(_find(plan, name), status, agent)], task.id
            task_store.state.reports[task.id] = report
            return [], task.id

        return self._edit_and_describe(decide)

    def _refusal(self, plan: Plan, task: BoardTask, agent: str) -> str | None:
        board = self._board
        worker = board.workers.get(agent)
        role = worker.role if worker else role_of(agent, None, board.limits, self._task_store.state)
        if self._is_paused(agent):
            return f"{agent} is paused"
        if not suits(role, task.role):
            return f"it is for a {task.role}, and {agent} is a {role}"
        return (
            "it flaps" if is_flapping(task, self._task_store, board.limits) else plan.obstacle(task)
        )

    def _edit_and_describe(self, decide: Callable[[Plan], _Choice]) -> Row | None:
        with self._task_store.lock:
            name = self._task_store.edit(decide)
            task = self._task_store.document.find(name) if name else None
            if task is None:
                return None
            return task_row(task, self._task_store.plan().obstacle(task))


def _find(plan: Plan, name: str) -> BoardTask:
    task = plan.document.find(name)
    if task is None:
        raise FleetwardError(f"there is no task {name!r}")
    if not plan.document.is_valid(task):
        raise FleetwardError(f"{task.id} cannot be read; see `fleetward tasks check`")
    return task


def _held_task(plan: Plan, name: str, agent: str) -> BoardTask:
    task = _find(plan, name)
    if not task.is_held_by(agent):
        now = f"{task.holder} has it" if task.holder else f"it is {task.status}"
        raise FleetwardError(f"{agent} does not hold {task.id}: {now}")
    return task
