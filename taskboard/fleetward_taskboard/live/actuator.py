"""The task board's actuator: edits tasks.md, messages and starts agents, and manages runners."""

import shlex
import subprocess
from contextlib import suppress
from dataclasses import replace

import psutil

from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind
from fleetward_core.incident_kinds import REPLACE
from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import Action, DecisionStatus, IncidentKind
from fleetward_supervisor.actuators.base import Delivery
from fleetward_supervisor.ledger import Ledger
from fleetward_taskboard import edits
from fleetward_taskboard.edits import Edit
from fleetward_taskboard.live import messages
from fleetward_taskboard.live.board import LiveBoard
from fleetward_taskboard.live.conditions import BoardCondition, BoardRemedy
from fleetward_taskboard.live.scheduler import is_flapping
from fleetward_taskboard.live.spawning import SpawnSpec
from fleetward_taskboard.live.workers import Workers
from fleetward_taskboard.plan import Plan
from fleetward_taskboard.task import BoardTask, TaskStatus

_GRACE_S = 5
_ORPHANED = IncidentKind.TASK_ORPHANED


def replacement_for(board: LiveBoard, name: str) -> SpawnSpec:
    """Returns how to start an agent in place of this one. Raises FleetwardError if none can be."""
    worker = board.workers.get(name)
    if worker is None or not worker.is_member:
        raise FleetwardError(f"{name!r} is not one of the project's agents")
    if (spec := board.scaler.source(worker.role, board.workers, like=name)) is None:
        raise FleetwardError(f"{name} cannot be cloned, and no template in board.templates fits")
    return spec


class BoardActuator:
    """An edit is made only if the task is still as it was when the guards judged the decision."""

    def __init__(self, board: LiveBoard, ledger: Ledger) -> None:
        self._board = board
        self._ledger = ledger
        self._task_store = board.task_store
        self._actuator = board.instance_actuator
        self._runners: list[subprocess.Popen[bytes]] = []

    def carry_out(self, decision: Decision) -> Delivery:
        if decision.ladder == REPLACE:
            return self._replace(decision)
        incident = self._ledger.incident(decision.incident_id)
        condition = self._board.condition_of(incident)
        if condition is None or (step := condition.remedy_for(decision, incident)) is None:
            return Delivery(DecisionStatus.REFUSED, "the board has changed")
        workers = self._board.workers
        decision = replace(decision, action=step.delivered_as or step.action)
        if step.process:
            _stop_tree(step.process)
        elif condition.kind == IncidentKind.TASK_RUNNER_GONE:
            self._start_runner()
        elif step.agent and condition.task and condition.kind == IncidentKind.TASK_UNASSIGNED:
            return self._assign_and_tell(condition.task, step.agent, decision)
        elif step.agent:
            return self._tell_and_edit(condition, step, decision)
        elif condition.task:
            if step.edit and (why_not := self._edit(condition, condition.task, step.edit)):
                return Delivery(DecisionStatus.REFUSED, why_not)
            if condition.kind == _ORPHANED:
                for name in filter(condition.task.is_held_by, workers):
                    self._mark_terminated(name)
            if step.spawn_spec:
                return self._spawn(step.spawn_spec, condition.task, workers)
        return Delivery(DecisionStatus.CONFIRMED, f"done: {step.description}")

    def _replace(self, decision: Decision) -> Delivery:
        name, workers = decision.instance, self._board.workers
        try:
            spec = replacement_for(self._board, name)
        except FleetwardError as error:
            return Delivery(DecisionStatus.REFUSED, str(error))
        screen = None
        if not workers[name].has_stopped:
            stop = self._actuator.carry_out(decision)
            if stop.status == DecisionStatus.UNCONFIRMED:
                return replace(stop, result=f"{name} was not stopped: {stop.result}")
            if stop.status != DecisionStatus.CONFIRMED:
                return stop
            screen = stop.screen
        self._mark_terminated(name)

        def decide(plan: Plan) -> tuple[list[Edit], list[BoardTask]]:
            held = [task for task in plan.held if task.is_held_by(name)]
            return [edits.requeue(task) for task in held], held

        try:
            task = next(iter(self._task_store.edit(decide)), None)
            started = self._spawn(spec, task, workers, capped=False)  # the count does not grow
        except FleetwardError as error:
            return Delivery(DecisionStatus.UNCONFIRMED, f"{name} was stopped, but {error}", screen)
        return Delivery(DecisionStatus.CONFIRMED, f"{name} was stopped; {started.result}", screen)

    def _assign_and_tell(self, task: BoardTask, agent: str, decision: Decision) -> Delivery:
        """Edits the file first, so that nobody else can claim the task while the agent is told."""
        if why_not := self._assign(task, agent):
            return Delivery(DecisionStatus.REFUSED, why_not)
        delivery = self._actuator.carry_out(decision)
        if delivery.status == DecisionStatus.REFUSED:
            with self._task_store.lock:
                rounds = self._task_store.state.traces[task.id].rounds
                given = replace(task, status=TaskStatus.ASSIGNED, agent=agent, blocker=None)
                if self._edit(None, given, edits.requeue(given)) is None:
                    self._task_store.state.traces[task.id].rounds = rounds  # it was never taken up
        return delivery

    def _tell_and_edit(
        self, condition: BoardCondition, step: BoardRemedy, decision: Decision
    ) -> Delivery:
        """Makes the edit only after delivery, so that no agent works on a task it has lost."""
        delivery = self._actuator.carry_out(decision)
        if step.edit and condition.task and delivery.status == DecisionStatus.CONFIRMED:
            if why_not := self._edit(None, condition.task, step.edit):
                result = f"the agent was told, but the task was not requeued: {why_not}"
                return replace(delivery, status=DecisionStatus.UNCONFIRMED, result=result)
            return replace(delivery, result=f"{delivery.result}; done: {step.edit.description}")
        return delivery

    def _spawn(
        self, spawn_spec: SpawnSpec, task: BoardTask | None, workers: Workers, capped: bool = True
    ) -> Delivery:
        with self._board.scaler.start(spawn_spec, workers, capped) as (name, greet):
            if greet is None or task is None:
                return Delivery(DecisionStatus.CONFIRMED, f"{name} was started")
            if why_not := self._assign(task, name):
                return Delivery(DecisionStatus.CONFIRMED, f"{name} was started, but {why_not}")
            greet(messages.assignment(task, self._task_store.file.path))
        return Delivery(DecisionStatus.CONFIRMED, f"{name} was started, and given {task.id}")

    def _mark_terminated(self, agent: str) -> None:
        """Keeps its exit from counting as a crash, whose restart would resume the lost task."""
        self._task_store.record(EventKind.DELIVERY, agent, name=f"{Action.TERMINATE} {_ORPHANED}")

    def _assign(self, task: BoardTask, agent: str) -> str | None:
        """Returns why the task could not be assigned, or None if it was."""
        task_store = self._task_store

        def decide(plan: Plan) -> tuple[list[Edit], str | None]:
            current = plan.document.find(task.id)
            if (
                not current
                or plan.obstacle(current)
                or is_flapping(current, task_store, self._board.limits)
            ):
                return [], f"{task.id} can no longer be assigned"
            if any(held.is_held_by(agent) for held in plan.held):
                return [], f"{agent} has another task by now"
            return [edits.assign(current, agent)], None

        try:
            return task_store.edit(decide)
        except FleetwardError as error:
            return str(error)

    def _edit(self, condition: BoardCondition | None, task: BoardTask, edit: Edit) -> str | None:
        """Returns why the edit could not be made, or None if it was."""
        task_store, kind = self._task_store, condition.kind if condition else None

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
                    task_store.state.reports.pop(task.id, None)
                task_store.save()
        except FleetwardError as error:
            return str(error)
        return None

    def _start_runner(self) -> None:
        """The new runner outlives the daemon, as the one that it replaces did."""
        self._runners = [runner for runner in self._runners if runner.poll() is None]
        with self._task_store.own_file("runner.log").open("ab") as output:
            self._runners.append(
                subprocess.Popen(
                    shlex.split(self._board.limits.runner or ""),
                    cwd=self._task_store.project,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            )


def _facts(task: BoardTask) -> tuple[object, ...]:
    return task.status, task.agent, task.blocker, task.dependencies


def _stop_tree(top: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        tree = [top, *top.children(recursive=True)]
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in tree:
                with suppress(psutil.NoSuchProcess, psutil.AccessDenied):  # as under `sudo`
                    end(process)
            tree = psutil.wait_procs(tree, _GRACE_S)[1]
