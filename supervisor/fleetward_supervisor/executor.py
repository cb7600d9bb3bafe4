"""Carries out decisions in threads of their own, so that a slow pane delays no tick."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import DecisionStatus
from fleetward_supervisor.actuators.base import Delivery

_MOST_THREADS = 64

log = logging.getLogger(__name__)


class ActionExecutor:
    """A thread pool that keeps each decision's result until `finished` collects it."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="action")
        self._running: dict[int, tuple[Decision, Future[Delivery]]] = {}

    def start(self, decision: Decision, act: Callable[[], Delivery]) -> None:
        self._running[decision.id] = decision, self._pool.submit(act)

    def finished(self) -> Iterator[tuple[Decision, Delivery]]:
        for decision, outcome in list(self._running.values()):
            if outcome.done():
                del self._running[decision.id]
                if error := outcome.exception():
                    log.error("%s of %s failed", decision.action, decision.instance, exc_info=error)
                    yield decision, Delivery(DecisionStatus.UNCONFIRMED, f"it failed: {error}")
                else:
                    yield decision, outcome.result()

    def running(self, decision: Decision) -> list[Future[Delivery]]:
        """Returns the decision's future, if it was started and its result is not collected yet."""
        return [self._running[decision.id][1]] if decision.id in self._running else []

    def wait(self) -> None:
        for _, outcome in list(self._running.values()):
            outcome.exception()
