"""Carries out decisions in threads of their own, so that a slow pane delays no tick."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import DecisionStatus
from fleetward_supervisor.acting.reach import Delivery

_AT_ONCE = 64


class Hands:
    def __init__(self, act: Callable[[Decision], Delivery]) -> None:
        self._act = act
        self._pool = ThreadPoolExecutor(_AT_ONCE, thread_name_prefix="action")
        self._running: dict[int, tuple[Decision, Future[Delivery]]] = {}

    def start(self, decision: Decision) -> None:
        """Does nothing if the decision is being carried out already."""
        if decision.id not in self._running:
            self._running[decision.id] = decision, self._pool.submit(self._act, decision)

    def finished(self) -> Iterator[tuple[Decision, Delivery]]:
        for decision, outcome in list(self._running.values()):
            if outcome.done():
                del self._running[decision.id]
                if error := outcome.exception():
                    yield decision, Delivery(DecisionStatus.UNCONFIRMED, f"it failed: {error}")
                else:
                    yield decision, outcome.result()

    def wait(self) -> None:
        for _, outcome in list(self._running.values()):
            outcome.exception()
