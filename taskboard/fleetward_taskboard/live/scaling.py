"""Which further agent could be started, within the cap."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fleetward_core.errors import FleetwardError
from fleetward_core.settings import Settings
from fleetward_taskboard.live.spawning import Agency, Greet, Hire
from fleetward_taskboard.live.state import Hired
from fleetward_taskboard.live.task_store import Keeper
from fleetward_taskboard.live.workers import START_UP_S, Crew, specialisation, suits

_FAILURES = 3  # in a row, after which starting is given a rest


class Staffing:
    def __init__(self, keeper: Keeper, settings: Settings, agency: Agency | None) -> None:
        self._keeper = keeper
        self._limits = settings.board
        self._rest_s = settings.act.refill_s
        self._agency = agency if keeper.project else None
        self.starting: set[str] = set()  # nobody else may type to these until they are greeted
        self._failed_at: dict[str | None, list[float]] = {}  # by role

    def room(self, crew: Crew) -> int:
        alive = {name for name, worker in crew.items() if worker.is_member and worker.is_alive}
        return self._limits.max_agents - len(alive | self.newcomers(crew) | self.starting)

    def newcomers(self, crew: Crew) -> set[str]:
        """Those that were started, and have not been seen yet."""
        now, hired = self._keeper.clock(), self._keeper.memory.hired
        return {n for n, each in hired.items() if n not in crew and now - each.at < START_UP_S}

    def could_fill(self, role: str | None) -> bool:
        """Now, or once there is an agent to clone."""
        templates = self._limits.templates
        return self._limits.clone or any(suits(specialisation(name), role) for name in templates)

    def source(self, needed: str | None, crew: Crew, like: str | None = None) -> Hire | None:
        """A template for the role, then a general one, then a clone."""
        role, now = specialisation(needed), self._keeper.clock()
        if self._agency is None:
            return None
        templates = [
            Hire(specialisation(name) or role, template.command)
            for name, template in sorted(
                self._limits.templates.items(), key=lambda each: specialisation(each[0]) != role
            )
            if suits(specialisation(name), role)
        ]
        originals = sorted(crew.values(), key=lambda w: (w.name != like, w.role != role, w.name))
        clones = (
            Hire(role or worker.role, clone_of=worker.name)
            for worker in originals
            if self._limits.clone and worker.is_member and not worker.is_only_observed
            if (worker.is_alive or worker.name == like) and self._agency.can_clone(worker.name)
        )
        hire = next(iter(templates), None) or next(clones, None)
        failures = self._failed_at.get(hire.role, []) if hire else []
        return None if sum(now - at < self._rest_s for at in failures) >= _FAILURES else hire

    @contextmanager
    def start(self, hire: Hire, crew: Crew, capped: bool) -> Iterator[tuple[str, Greet | None]]:
        keeper, agency = self._keeper, self._agency
        with keeper.lock:
            if agency is None or keeper.project is None or (capped and self.room(crew) < 1):
                raise FleetwardError("no further agent may be started")
            taken = {*crew, *keeper.memory.hired, *keeper.memory.takers}
            name = agency.free_name(
                hire.role, taken | {t.agent or "" for t in keeper.document.tasks}
            )
            keeper.memory.hired[name] = Hired(role=hire.role, at=keeper.clock())
            keeper.save()
            self.starting.add(name)
        try:
            yield name, self._launch(agency, hire, name, keeper.project)
        finally:
            self.starting.discard(name)

    def _launch(self, agency: Agency, hire: Hire, name: str, project: Path) -> Greet | None:
        try:
            return agency.start(hire, name, project)
        except Exception:
            self._keeper.memory.hired[name].at = 0
            self._failed_at.setdefault(hire.role, []).append(self._keeper.clock())
            raise
