"""Sends each intent (a decision that passed the guards) once, after storing and rechecking it.

An intent is sent by the call that stores it, or not at all. If the store fails or the last check
objects, the intent is withdrawn, and it has to pass every guard again at a later tick. So the
guards' verdict is never older than one tick, and the last check needs to cover only what can change
within one: the clock, the incident, and what people allow.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial

from fleetward_core.commands import CommandKind
from fleetward_core.incident_kinds import LADDERS
from fleetward_core.incidents import Decision, Incident
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import Action, DecisionStatus
from fleetward_supervisor.actuators.base import Delivery
from fleetward_supervisor.admission import Admission
from fleetward_supervisor.executor import ActionExecutor
from fleetward_supervisor.guard_context import GuardContextBuilder
from fleetward_supervisor.guards import consent_objection
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.recorder import TAKEN_OVER

_CUT_SHORT = Delivery(DecisionStatus.UNCONFIRMED, "fleetward stopped in the middle of it")
_NOT_STORED = Delivery(DecisionStatus.HELD, "it could not be stored")
_SEND_AGAIN_S = 120


class Dispatcher:
    """The only caller of the actuators. Its callers hold the supervisor's lock, but for `wait`."""

    def __init__(
        self,
        ledger: Ledger,
        contexts: GuardContextBuilder,
        admission: Admission,
        settings: Settings,
        clock: Callable[[], float],
        carry_out: Callable[[Decision], Delivery],
    ) -> None:
        self._ledger = ledger
        self._contexts = contexts
        self._admission = admission
        self._longest_delay_s = settings.blind_after_s
        self._clock = clock
        self._carry_out = carry_out
        self._executor = ActionExecutor()
        self._started: set[int] = set()
        self._inherited: set[int] = set()  # an earlier daemon may have sent these
        for decision in self._unsent():
            self._inherited.add(decision.id)
            # A handler recognises a repeated command by its id. Keys have no id, and an order has
            # further steps that may have been taken, so neither is sent again.
            is_repeatable = decision.command and not LADDERS[decision.ladder].is_ordered
            incident = ledger.incident(decision.incident_id)
            if not is_repeatable or self._objection(incident, decision):
                admission.record_delivery(decision, _CUT_SHORT, clock())

    @contextmanager
    def dispatching(self) -> Iterator[None]:
        """Sends the intents that the block makes and stores. If it fails, they are withdrawn."""
        try:
            yield
        except Exception:
            for decision in self._unsent():
                if decision.id not in self._inherited:
                    self._admission.record_delivery(decision, _NOT_STORED, self._clock())
            raise
        for decision in self._unsent():
            incident = self._ledger.incident(decision.incident_id)
            self._started.add(decision.id)
            self._executor.start(decision, partial(self._send, incident, decision))

    def finished(self) -> Iterator[tuple[Decision, Delivery]]:
        for decision, delivery in self._executor.finished():
            if delivery.status in (DecisionStatus.HELD, DecisionStatus.REFUSED):  # not sent
                self._started.remove(decision.id)
                self._inherited.discard(decision.id)
            yield decision, delivery

    def running(self, decision: Decision) -> list[Future[Delivery]]:
        return self._executor.running(decision)

    def why_unwanted(self, decision: Decision) -> str | None:
        """The last check, without the clock, for an actuator that waits. From any thread."""
        return self._why_unwanted(self._ledger.incident(decision.incident_id), decision)

    def wait(self) -> None:
        self._executor.wait()

    def _unsent(self) -> list[Decision]:
        intents = [d for d in self._ledger.all_decisions() if d.status == DecisionStatus.ACTING]
        self._started &= {decision.id for decision in intents}
        return [decision for decision in intents if decision.id not in self._started]

    def _send(self, incident: Incident, decision: Decision) -> Delivery:
        """Runs in the action's own thread, so nothing waits between the check and the sending."""
        if why := self._objection(incident, decision):
            is_inherited = decision.id in self._inherited
            return _CUT_SHORT if is_inherited else Delivery(DecisionStatus.HELD, why)
        return self._carry_out(decision)

    def _objection(self, incident: Incident, decision: Decision) -> str | None:
        limit_s = _SEND_AGAIN_S if decision.id in self._inherited else self._longest_delay_s
        if abs(self._clock() - (decision.acted_at or 0)) > limit_s:
            return "too much time has passed since the guards were checked"
        return self._why_unwanted(incident, decision)

    def _why_unwanted(self, incident: Incident, decision: Decision) -> str | None:
        # A resume undoes our own pause, which outlasts the incident that it was for.
        if decision.action != Action.RESUME:
            if incident.closed_at is not None:
                return "its incident is over"
            if incident.is_taken_over:
                return TAKEN_OVER
        receiver = decision.peer if decision.command == CommandKind.REASSIGN else None
        guard = consent_objection(self._contexts.consent(incident, decision, receiver))
        return guard.reason if guard else None
