"""Carries out decisions in threads of their own, so that a slow pane delays no tick."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import DecisionStatus
from fleetward_supervisor.actuators.base import Delivery

_AT_ONCE = 64

log = logging.getLogger(__name__)


class ActionExecutor:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_AT_ONCE, thread_name_prefix="action")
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

    def wait(self) -> None:
        for _, outcome in list(self._running.values()):
            outcome.exception()
