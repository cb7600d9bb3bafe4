"""Matches ready tasks with free agents, and explains why a task or an agent is unmatched."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from fleetward_core.settings.board import BoardSettings
from fleetward_core.vocabulary import Action, IncidentKind
from fleetward_taskboard import edits
from fleetward_taskboard.artifact_overlap import ArtifactIndex
from fleetward_taskboard.live import messages
from fleetward_taskboard.live.conditions import BoardCondition, BoardRemedy
from fleetward_taskboard.live.scaling import Scaler
from fleetward_taskboard.live.spawning import SpawnSpec
from fleetward_taskboard.live.task_store import TaskStore, subject_of
from fleetward_taskboard.live.workers import Worker, Workers, specialisation, suits
from fleetward_taskboard.plan import Plan
from fleetward_taskboard.task import UNSTARTED, BoardTask, TaskStatus


@dataclass(frozen=True)
class BoardSnapshot:
    """The tasks, workers and settings at one tick."""

    task_store: TaskStore
    scaler: Scaler
    limits: BoardSettings
    plan: Plan
    workers: Workers

    def held_by(self, name: str) -> list[BoardTask]:
        return [task for task in self.plan.held if task.is_held_by(name)]

    def holder_of(self, task: BoardTask) -> Worker | None:
        spelt_otherwise = (worker for name, worker in self.workers.items() if task.is_held_by(name))
        return self.workers.get(task.holder or "") or next(spelt_otherwise, None)


def is_flapping(task: BoardTask, task_store: TaskStore, limits: BoardSettings) -> bool:
    return task_store.state.traces[task.id].rounds >= limits.flap_rounds


class TaskScheduler:
    """One tick's matching of ready tasks with free agents, or with agents to be started."""

    def __init__(
        self, snapshot: BoardSnapshot, promised: Mapping[str, str], sidelined: Collection[str]
    ) -> None:
        """Computes the matches. Both collections are keyed by `subject_of(task)`.

        `promised` names the agent already proposed for a task, so that a proposal does not change
        while a person considers it. Tasks in `sidelined` were escalated, and are matched last.
        """
        self._snapshot = snapshot
        self.queue = [
            t
            for t in snapshot.plan.queue()
            if not is_flapping(t, snapshot.task_store, snapshot.limits)
        ]
        self._ready = sorted(
            (task for task in self.queue if task.status == TaskStatus.READY),
            key=lambda task: (subject_of(task) in sidelined, subject_of(task) not in promised),
        )
        self.offers: dict[str, Worker | SpawnSpec] = {}  # by task id
        self._offered = ArtifactIndex()
        free = [
            worker
            for worker in snapshot.workers.values()
            if not (worker.why_unavailable() or snapshot.held_by(worker.name))
            and (worker.can_take(Action.INTERVENE) or not worker.is_waiting)
        ]
        spawned = snapshot.task_store.state.hired
        free += [
            Worker(name=n, role=spawned[n].role)
            for n in snapshot.scaler.newcomers(snapshot.workers)
        ]
        free_slots = snapshot.scaler.free_slots(snapshot.workers)
        lacking = _roles_lacking(snapshot, [worker.role for worker in free])
        for task in self._ready:
            if (free or free_slots > 0) and self.is_open(task):
                if worker := self._choose(task, free, promised.get(subject_of(task))):
                    free.remove(worker)
                    self.offers[task.id] = worker
                elif free_slots > 0 and (
                    spawn_spec := snapshot.scaler.source(task.role, snapshot.workers)
                ):
                    # The last free slots are reserved for roles that have no agent yet.
                    still = {role for role in lacking if not suits(spawn_spec.role, role)}
                    if still != lacking or free_slots > len(lacking):
                        self.offers[task.id], free_slots, lacking = (
                            spawn_spec,
                            free_slots - 1,
                            still,
                        )
                if task.id in self.offers:
                    self._offered.add(task)
        self._roles = _roles_at_work(snapshot) | {offer.role for offer in self.offers.values()}
        self._is_spawning = free_slots > 0 and any(
            isinstance(offer, SpawnSpec) or offer.assessment is None
            for offer in self.offers.values()
        )

    def is_open(self, task: BoardTask) -> bool:
        """Whether the task is unmatched, and shares no artifact with a matched task."""
        return task.id not in self.offers and self._offered.collision(task) is None

    def conditions(self) -> Iterator[BoardCondition]:
        """Yields a condition for each ready task, with the remedy that would assign it."""
        reported_roles: set[str | None] = set()
        for task in self._ready:
            steps, is_unstaffed = self._steps(task), self._is_unstaffed(task)
            message = f"{task.id} is ready, and nobody has it"
            yield BoardCondition(
                IncidentKind.TASK_UNASSIGNED,
                task,
                f"{message}; {self.explain_task(task)}" if is_unstaffed else message,
                steps,
                self._snapshot.limits.ready_s,
                # Waiting for a busy agent is not a fault, and one notice per role is enough.
                is_excused=not steps and (not is_unstaffed or task.role in reported_roles),
            )
            reported_roles |= {task.role} if is_unstaffed else set()

    def offer_to(self, worker: Worker) -> BoardTask | None:
        return next((task for task in self._ready if self.offers.get(task.id) is worker), None)

    def explain_task(self, task: BoardTask) -> str:
        """Explains what will happen to an assignable task, or what it waits for."""
        offer = self.offers.get(task.id)
        if offer is not None:
            return f"it is next for {offer.name if isinstance(offer, Worker) else 'a new agent'}"
        if task.status != TaskStatus.READY:
            return "it has yet to be made ready"
        if not self.is_open(task):
            return "it shares an artifact with a task that goes first"
        if self._is_unstaffed(task):
            who = f"no {task.role}" if task.role else "no agent"
            is_full = self._snapshot.scaler.free_slots(self._snapshot.workers) <= 0
            why = "board.max_agents is reached" if is_full else "none can be started"
            return f"{who} works on the project, and {why}"
        return "no agent that could take it is free"

    def why_no_work(self, worker: Worker) -> str:
        """Explains why the agent holds no task."""
        if why_unavailable := worker.why_unavailable():
            return why_unavailable
        if task := self.offer_to(worker):
            when = "" if worker.is_waiting else ", once it has rested long enough to be waiting"
            return f"{task.id} is next for it{when}"
        suitable = [task for task in self.queue if worker.suits(task)]
        if not self.queue:
            return "no task can be assigned"
        if not suitable:
            return f"no task that can be assigned is for a {worker.role}"
        if not worker.can_take(Action.INTERVENE):
            return "there is no way to tell it, so it has to claim a task itself"
        return f"{suitable[0].id} would suit it, but {self.explain_task(suitable[0])}"

    def _choose(self, task: BoardTask, free: list[Worker], promised: str | None) -> Worker | None:
        let_go_by = self._snapshot.task_store.state.traces[task.id].let_go_by
        return min(
            (worker for worker in free if worker.suits(task)),
            key=lambda worker: (
                worker.name != promised,
                worker.name == let_go_by,
                not worker.is_waiting,
                worker.role != specialisation(task.role),
                worker.name,
            ),
            default=None,
        )

    def _steps(self, task: BoardTask) -> tuple[BoardRemedy, ...]:
        offer, message = (
            self.offers.get(task.id),
            messages.assignment(task, self._snapshot.task_store.file.path),
        )
        if isinstance(offer, SpawnSpec):
            description = f"{offer.description}, and give it {task.id}"
            return (
                BoardRemedy(Action.SPAWN_HELPER, description, message=message, spawn_spec=offer),
            )
        if offer is not None and offer.is_waiting:
            edit = edits.assign(task, offer.name)
            return (
                BoardRemedy(
                    Action.REASSIGN, edit.description, offer.name, message, edit, Action.INTERVENE
                ),
            )
        return ()

    def _is_unstaffed(self, task: BoardTask) -> bool:
        if (
            self._snapshot.limits.clone and self._is_spawning
        ):  # the new agent can be cloned for any role
            return False
        return not any(suits(role, task.role) for role in self._roles) and self.is_open(task)


def _roles_at_work(snapshot: BoardSnapshot) -> set[str | None]:
    """Returns the roles of live agents, and of assignees we cannot see, such as runner threads."""
    live = {
        worker.role for worker in snapshot.workers.values() if worker.is_member and worker.is_alive
    }
    return live | {
        specialisation(t.holder) for t in snapshot.plan.held if snapshot.holder_of(t) is None
    }


def _roles_lacking(snapshot: BoardSnapshot, free_roles: list[str | None]) -> set[str | None]:
    """Returns the roles that unstarted tasks need, no agent has, and the scaler could fill."""
    left = (
        t
        for t in snapshot.plan.tasks
        if t.status in UNSTARTED and not snapshot.plan.other_blocker(t)
    )
    roles = {*_roles_at_work(snapshot), *free_roles}
    return {
        needed
        for needed in {specialisation(task.role) for task in left}
        if not any(suits(role, needed) for role in roles) and snapshot.scaler.could_fill(needed)
    }
