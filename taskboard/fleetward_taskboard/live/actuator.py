"""Carries out a step of the board's. An edit is made only if the task is still as it was judged."""

import shlex
import subprocess
from contextlib import suppress
from dataclasses import replace

import psutil

from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind
from fleetward_core.incidents import Decision
from fleetward_core.settings.board import Board
from fleetward_core.vocabulary import Action, DecisionStatus, IncidentKind
from fleetward_supervisor.actuators.base import Actuator, Delivery
from fleetward_taskboard import edits
from fleetward_taskboard.edits import Edit
from fleetward_taskboard.live import messages
from fleetward_taskboard.live.conditions import BoardCondition, BoardRemedy
from fleetward_taskboard.live.scaling import Scaler
from fleetward_taskboard.live.scheduler import is_flapping
from fleetward_taskboard.live.spawning import SpawnSpec
from fleetward_taskboard.live.task_store import TaskStore
from fleetward_taskboard.live.workers import Worker, Workers
from fleetward_taskboard.plan import Plan
from fleetward_taskboard.task import BoardTask, TaskStatus

_GRACE_S = 5
_ORPHANED = IncidentKind.TASK_ORPHANED


class BoardActuator:
    def __init__(
        self, task_store: TaskStore, scaler: Scaler, limits: Board, actuator: Actuator
    ) -> None:
        self._task_store = task_store
        self._scaler = scaler
        self._limits = limits
        self._actuator = actuator
        self._runners: list[subprocess.Popen[bytes]] = []

    def carry_out(
        self, case: BoardCondition, step: BoardRemedy, decision: Decision, workers: Workers
    ) -> Delivery:
        decision = replace(decision, action=step.delivered_as or step.action)
        if step.process:
            _stop_tree(step.process)
        elif case.kind == IncidentKind.TASK_RUNNER_GONE:
            self._start_runner()
        elif step.agent and case.task and case.kind == IncidentKind.TASK_UNASSIGNED:
            return self._give(case.task, step.agent, decision)
        elif step.agent:
            return self._tell(case, step, decision)
        elif case.task:
            if step.edit and (why_not := self._edit(case, case.task, step.edit)):
                return Delivery(DecisionStatus.REFUSED, why_not)
            if case.kind == _ORPHANED:
                for name in filter(case.task.is_held_by, workers):
                    self._dismiss(name)
            if step.hire:
                return self._hire(step.hire, case.task, workers)
        return Delivery(DecisionStatus.CONFIRMED, f"done: {step.words}")

    def replace_agent(self, name: str, workers: Workers) -> str:
        """At a person's word. Returns what was done."""
        worker, task_store = workers.get(name), self._task_store
        if worker is None or not worker.is_member:
            raise FleetwardError(f"{name!r} is not one of the project's agents")
        hire = self._scaler.source(worker.role, workers, like=name)
        if hire is None:
            raise FleetwardError(
                f"{name} cannot be cloned, and no template in board.templates fits"
            )
        if not worker.has_stopped:
            stopped = self._actuator.carry_out(_termination(worker, task_store.clock()))
            if stopped.status != DecisionStatus.CONFIRMED:
                raise FleetwardError(f"{name} was not stopped: {stopped.result}")
        self._dismiss(name)

        def decide(plan: Plan) -> tuple[list[Edit], list[BoardTask]]:
            held = [task for task in plan.held if task.is_held_by(name)]
            return [edits.requeue(task) for task in held], held

        tasks = task_store.edit(decide)
        started = self._hire(hire, next(iter(tasks), None), workers, capped=False)  # one for one
        return f"{name} was stopped; {started.result}"

    def _give(self, task: BoardTask, agent: str, decision: Decision) -> Delivery:
        """The file first, so that nobody else can claim the task while the agent is being told."""
        if why_not := self._assign(task, agent):
            return Delivery(DecisionStatus.REFUSED, why_not)
        delivery = self._actuator.carry_out(decision)
        if delivery.status == DecisionStatus.REFUSED:
            with self._task_store.lock:
                rounds = self._task_store.memory.traces[task.id].rounds
                given = replace(task, status=TaskStatus.ASSIGNED, agent=agent, blocker=None)
                if self._edit(None, given, edits.requeue(given)) is None:
                    self._task_store.memory.traces[task.id].rounds = rounds  # it was never taken up
        return delivery

    def _tell(self, case: BoardCondition, step: BoardRemedy, decision: Decision) -> Delivery:
        """A task is taken from its agent only once that has been stopped."""
        delivery = self._actuator.carry_out(decision)
        if step.edit and case.task and delivery.status == DecisionStatus.CONFIRMED:
            if why_not := self._edit(None, case.task, step.edit):
                told = f"the agent was told, but the task was not requeued: {why_not}"
                return replace(delivery, status=DecisionStatus.UNCONFIRMED, result=told)
            return replace(delivery, result=f"{delivery.result}; done: {step.edit.words}")
        return delivery

    def _hire(
        self, hire: SpawnSpec, task: BoardTask | None, workers: Workers, capped: bool = True
    ) -> Delivery:
        with self._scaler.start(hire, workers, capped) as (name, greet):
            if greet is None or task is None:
                return Delivery(DecisionStatus.CONFIRMED, f"{name} was started")
            if why_not := self._assign(task, name):
                return Delivery(DecisionStatus.CONFIRMED, f"{name} was started, but {why_not}")
            greet(messages.assignment(task, self._task_store.file.path))
        return Delivery(DecisionStatus.CONFIRMED, f"{name} was started, and given {task.id}")

    def _dismiss(self, agent: str) -> None:
        """Or its crash would be mended, by telling it to go on with a task that it has lost."""
        self._task_store.record(EventKind.DELIVERY, agent, name=f"{Action.TERMINATE} {_ORPHANED}")

    def _assign(self, task: BoardTask, agent: str) -> str | None:
        """Returns why not."""
        task_store = self._task_store

        def decide(plan: Plan) -> tuple[list[Edit], str | None]:
            current = plan.document.find(task.id)
            if (
                not current
                or plan.obstacle(current)
                or is_flapping(current, task_store, self._limits)
            ):
                return [], f"{task.id} can no longer be assigned"
            if any(held.is_held_by(agent) for held in plan.held):
                return [], f"{agent} has another task by now"
            return [edits.assign(current, agent)], None

        try:
            return task_store.edit(decide)
        except FleetwardError as error:
            return str(error)

    def _edit(self, case: BoardCondition | None, task: BoardTask, edit: Edit) -> str | None:
        """Returns why not."""
        task_store, kind = self._task_store, case.kind if case else None

        def decide(plan: Plan) -> tuple[list[Edit], str | None]:
            current = plan.document.find(task.id)
            is_same = current in plan.tasks and current and _facts(current) == _facts(task)
            is_mended = (kind == IncidentKind.TASK_UNBLOCKED and not plan.is_clear(task)) or (
                kind == IncidentKind.TASK_FALSE_COMPLETION and task.id not in task_store.flaws
            )
            return ([edit], None) if is_same and not is_mended else ([], f"{task.id} has changed")

        try:
            with task_store.lock:
                if why_not := task_store.edit(decide):
                    return why_not
                if kind == IncidentKind.TASK_DISAGREEMENT:
                    task_store.memory.reports.pop(task.id, None)
                task_store.save()
        except FleetwardError as error:
            return str(error)
        return None

    def _start_runner(self) -> None:
        """It outlives the daemon, as the one before it did."""
        self._runners = [runner for runner in self._runners if runner.poll() is None]
        with self._task_store.own_file("runner.log").open("ab") as output:
            self._runners.append(
                subprocess.Popen(
                    shlex.split(self._limits.runner or ""),
                    cwd=self._task_store.project,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            )


def _termination(worker: Worker, now: float) -> Decision:
    return Decision(
        id=round(now * 1000),  # it is in no incident, and a handler knows a command by its id
        incident_id=0,
        instance=worker.name,
        ladder=_ORPHANED,
        action=Action.TERMINATE,
        command=worker.capabilities.command_for(Action.TERMINATE),
        trigger="a person asked",
        rationale="it is being replaced",
        priority=1,
        confidence=1,
        created_at=now,
        acted_at=now,
    )


def _facts(task: BoardTask) -> tuple[object, ...]:
    return task.status, task.agent, task.blocker, task.dependencies


def _stop_tree(top: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        tree = [top, *top.children(recursive=True)]
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in tree:
                with suppress(psutil.NoSuchProcess):
                    end(process)
            tree = psutil.wait_procs(tree, _GRACE_S)[1]
