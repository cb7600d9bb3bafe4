"""Starts additional agents for the board, up to `board.max_agents`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fleetward_core.errors import FleetwardError
from fleetward_core.settings import Settings
from fleetward_taskboard.live.spawning import Greet, Spawner, SpawnSpec
from fleetward_taskboard.live.state import SpawnedAgent
from fleetward_taskboard.live.task_store import TaskStore
from fleetward_taskboard.live.workers import START_UP_S, Workers, specialisation, suits

_MAX_FAILURES = 3  # recent failed starts for one role, after which starting backs off


class Scaler:
    """Decides whether and how another agent can be started, and starts it."""

    def __init__(self, task_store: TaskStore, settings: Settings, spawner: Spawner | None) -> None:
        self._task_store = task_store
        self._limits = settings.board
        self._backoff_s = settings.act.refill_s
        self._spawner = spawner if task_store.project else None
        self.starting: set[str] = set()  # reserved until they get their first message
        self._failed_at: dict[str | None, list[float]] = {}  # by role

    def free_slots(self, workers: Workers) -> int:
        """Returns how many more agents `board.max_agents` allows."""
        alive = {name for name, worker in workers.items() if worker.is_member and worker.is_alive}
        return self._limits.max_agents - len(alive | self.newcomers(workers) | self.starting)

    def newcomers(self, workers: Workers) -> set[str]:
        """Returns the agents that were started recently and have not been seen yet."""
        now, spawned = self._task_store.clock(), self._task_store.state.hired
        return {n for n, each in spawned.items() if n not in workers and now - each.at < START_UP_S}

    def could_fill(self, role: str | None) -> bool:
        """Whether an agent for the role could be started, now or once there is one to clone."""
        templates = self._limits.templates
        return self._limits.clone or any(suits(specialisation(name), role) for name in templates)

    def source(
        self, needed: str | None, workers: Workers, like: str | None = None
    ) -> SpawnSpec | None:
        """Chooses how to start an agent: the role's template, else a general one, else a clone."""
        role, now = specialisation(needed), self._task_store.clock()
        if self._spawner is None:
            return None
        templates = [
            SpawnSpec(specialisation(name) or role, template.command)
            for name, template in sorted(
                self._limits.templates.items(), key=lambda each: specialisation(each[0]) != role
            )
            if suits(specialisation(name), role)
        ]
        originals = sorted(workers.values(), key=lambda w: (w.name != like, w.role != role, w.name))
        clones = (
            SpawnSpec(role or worker.role, clone_of=worker.name)
            for worker in originals
            if self._limits.clone and worker.is_member and not worker.is_only_observed
            if (worker.is_alive or worker.name == like) and self._spawner.can_clone(worker.name)
        )
        spawn_spec = next(iter(templates), None) or next(clones, None)
        failures = self._failed_at.get(spawn_spec.role, []) if spawn_spec else []
        return (
            None
            if sum(now - at < self._backoff_s for at in failures) >= _MAX_FAILURES
            else spawn_spec
        )

    @contextmanager
    def start(
        self, spawn_spec: SpawnSpec, workers: Workers, capped: bool
    ) -> Iterator[tuple[str, Greet | None]]:
        """Starts an agent, and yields its name and the function that sends its first message."""
        task_store, spawner = self._task_store, self._spawner
        with task_store.lock:
            if (
                spawner is None
                or task_store.project is None
                or (capped and self.free_slots(workers) < 1)
            ):
                raise FleetwardError("no further agent may be started")
            taken = {*workers, *task_store.state.hired, *task_store.state.takers}
            name = spawner.free_name(
                spawn_spec.role, taken | {t.agent or "" for t in task_store.document.tasks}
            )
            task_store.state.hired[name] = SpawnedAgent(role=spawn_spec.role, at=task_store.clock())
            task_store.save()
            self.starting.add(name)
        try:
            yield name, self._launch(spawner, spawn_spec, name, task_store.project)
        finally:
            self.starting.discard(name)

    def _launch(
        self, spawner: Spawner, spawn_spec: SpawnSpec, name: str, project: Path
    ) -> Greet | None:
        try:
            return spawner.start(spawn_spec, name, project)
        except Exception:
            self._task_store.state.hired[name].at = 0
            self._failed_at.setdefault(spawn_spec.role, []).append(self._task_store.clock())
            raise
