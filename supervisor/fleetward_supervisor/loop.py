"""The supervisor's control loop: each tick assesses every instance, decides, and acts.

Every decision takes one path. A policy proposes it (`policy/`), the guards judge it
(`admission.py`), the dispatcher stores and sends it (`dispatcher.py`), and an actuator carries it
out (`actuators/`).
"""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager

import polars as pl

from fleetward_collector.own_records import own_event
from fleetward_core.events import EventKind
from fleetward_core.incident_kinds import LADDERS, OPERATOR
from fleetward_core.incidents import Assessment, Decision, Incident, StateInterval
from fleetward_core.problems import cause_of
from fleetward_core.records import Batch
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import MID_TURN, DecisionStatus, IncidentKind, Verdict
from fleetward_models.forests.model import Model
from fleetward_models.incidents import IncidentFold
from fleetward_store.database import Database
from fleetward_store.journal import Journal
from fleetward_store.writer import Writer
from fleetward_supervisor.actuators.base import Delivery, InstanceActuator
from fleetward_supervisor.admission import Admission
from fleetward_supervisor.coordinator import Coordinator, LocalCoordinator
from fleetward_supervisor.decider import Decider
from fleetward_supervisor.dispatcher import Dispatcher
from fleetward_supervisor.evaluator import Evaluator
from fleetward_supervisor.failures import InstanceFailures
from fleetward_supervisor.guard_context import GuardContextBuilder
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.notifications.notices import Notice
from fleetward_supervisor.operator_commands import OperatorCommands
from fleetward_supervisor.overrides import Overrides
from fleetward_supervisor.plugins import Plugin, PluginContext, PluginFactory, Plugins
from fleetward_supervisor.policy.consultation import Consultant
from fleetward_supervisor.policy.ladders import LadderPolicy
from fleetward_supervisor.policy.pacing import Pacing
from fleetward_supervisor.policy.remedy_stats import RemedyStats
from fleetward_supervisor.policy.requests import ActionRequest, RequestPolicy
from fleetward_supervisor.reconciler import Reconciler
from fleetward_supervisor.recorder import DecisionRecorder
from fleetward_supervisor.request_queue import RequestQueue
from fleetward_supervisor.spans import DecisionSpans

log = logging.getLogger(__name__)


class Supervisor:
    """Runs the ticks and takes people's commands, under one lock, and stores what they change.

    Only one thread may call `tick`. Any thread may call the other methods.
    """

    def __init__(
        self,
        database: Database,
        writer: Writer,
        settings: Settings,
        clock: Callable[[], float],
        *,
        model: Callable[[], Model],
        actuator: InstanceActuator,
        notify: Callable[[Notice], None],
        export: Callable[[Batch], object],
        has_agent: Callable[[], bool] = lambda: False,
        plugins: Sequence[PluginFactory] = (),
        coordinator: Coordinator | None = None,
        merge_remote: Callable[[Sequence[Assessment], pl.DataFrame, float], list[Assessment]]
        | None = None,
        is_losing_telemetry: Callable[[], bool] = lambda: False,
    ) -> None:
        """`merge_remote` adds what other hosts know to a tick's assessments.

        `is_losing_telemetry` is true while the store refuses agents' records but takes ours.
        """
        self._is_losing_telemetry = is_losing_telemetry
        self._merge_remote = merge_remote
        self._clock = clock
        self._export = export
        self._journal = journal = Journal(database, settings.store)
        self._failures = InstanceFailures()
        self.evaluator = Evaluator(database, writer, settings, model, clock, self._failures)
        self.overrides = Overrides(journal, settings)
        self.fleet_is_at_work = False
        self.open_instances: set[str] = set()
        self.assessments: Sequence[Assessment] = ()  # of the last tick
        self._ledger = ledger = Ledger(journal, settings.act, clock())
        faults = [each for each in ledger.open_incidents() if each.kind != IncidentKind.REQUEST]
        fold = IncidentFold(faults, journal.next_id("incidents"))
        self.incident_ids, self.decision_ids = fold.ids, ledger.decision_ids

        pacing, stats = Pacing(ledger, settings.act), RemedyStats(journal.remedy_history())
        ladder_policy = LadderPolicy(settings.act, pacing, actuator)
        request_policy, requested = RequestPolicy(actuator), (IncidentKind.REQUEST, OPERATOR)
        self._plugins = Plugins(
            [
                Plugin(ladders=LADDERS, policy=ladder_policy, actuator=actuator),
                Plugin(ladders=requested, policy=request_policy, actuator=actuator),
                *(make(PluginContext(ledger, self.overrides, pacing)) for make in plugins),
            ]
        )
        recorder = DecisionRecorder(ledger, stats, notify)
        contexts = GuardContextBuilder(ledger, settings, actuator, self.overrides, pacing, stats)
        consultant = Consultant(ledger, recorder, settings, has_agent)
        coordinator = coordinator or LocalCoordinator()
        self._admission = admission = Admission(
            ledger, recorder, self._plugins, contexts, coordinator, consultant, settings.act
        )
        decider = Decider(
            ledger, recorder, self._plugins, admission, consultant, pacing, stats, settings
        )
        self._requests = RequestQueue(ledger, recorder, admission, fold.ids)
        self._operator = OperatorCommands(ledger, recorder, contexts, stats)
        sources = self._plugins.sources
        self._reconciler = Reconciler(
            ledger, fold, decider, self._requests, self.evaluator, sources, self._failures, clock
        )
        self._dispatcher = Dispatcher(ledger, contexts, admission, settings, clock, self._carry_out)
        self._spans = DecisionSpans()
        self._lock = threading.Lock()

    def tick(self) -> None:
        try:
            self._tick()
        except Exception:
            self.evaluator.note_failure()
            raise
        with self._lock:
            self._failures.end_tick()

    def problems(self) -> list[str]:
        """Returns a sentence for each thing that the last tick could not supervise."""
        return [*self.evaluator.problems(), *self._failures.problems]

    def objection(self, decision: Decision) -> str | None:
        """Returns why a decision that waits for its agent may no longer reach it. Takes no lock."""
        return self._dispatcher.why_unwanted(decision)

    def answer(self, incident_id: int, approved: bool) -> None:
        with self._changing(incident_id) as incident:
            self._operator.answer(incident, approved, self._clock())

    def review(self, incident_id: int, verdict: Verdict) -> None:
        with self._changing(incident_id) as incident:
            self._operator.review(incident, verdict)

    def acknowledge(self, incident_id: int) -> None:
        with self._changing(incident_id) as incident:
            self._operator.acknowledge(incident, self._clock())

    def resume(self, instance: str) -> bool:
        with self._lock, self._dispatcher.dispatching():
            resumed = self._operator.resume(instance, self._clock())
            self._save()
            return resumed

    def request(self, request: ActionRequest) -> int:
        """Queues a request for the next tick, and returns the id under which it is listed."""
        with self._lock:
            queued = self._requests.add(request, self._clock())
            try:
                self._save()
            except Exception:  # its sender gets the error, so no later tick may send it
                self._requests.withdraw(queued, "it could not be stored", self._clock())
                raise
            return queued.record.id

    def order(self, request: ActionRequest, ladder: str) -> Decision:
        """Judges a person's own command now, and returns its decision once that has ended."""
        with self._lock:
            with self._dispatcher.dispatching():
                order = self._requests.order(request, ladder, self._clock())
                self._save()
            running = self._dispatcher.running(order.decision)
        wait(running)  # without the lock, so that ticks go on
        with self._lock:
            self._collect_deliveries()
            self._requests.close_if_done(order, self._clock())
            self._save()
            return order.decision

    def escalate(self, incident_id: int, why: str) -> None:
        with self._changing(incident_id) as incident:
            self._operator.escalate(incident, why, self._clock())

    def add_past(self, incidents: Sequence[Incident]) -> int:
        """Stores incidents found in imported history, and returns how many were new."""
        with self._lock:
            return self._journal.add_past(incidents, self.incident_ids)

    def settle(self) -> None:
        """Waits for the actions that are under way, and stores their results."""
        self._dispatcher.wait()
        with self._lock:
            self._collect_deliveries()
            self._save()

    def save_states(self) -> None:
        """Stores the states that are only in memory, as before a shutdown."""
        with self._lock:
            self._ledger.make_all_due()
            try:
                self._save()
            except Exception as error:  # a full disk must not fail the shutdown
                log.warning("the last minute's states cannot be stored: %s", cause_of(error))

    def _tick(self) -> None:
        with self._lock:
            self._collect_deliveries()  # first, so that their events are in this tick
        if self._is_losing_telemetry():
            self.evaluator.note_failure()
        assessments = self.evaluator.evaluate()
        if self._merge_remote:
            assessments = self._merge_remote(assessments, self.evaluator.scored, self._clock())
        self.assessments = assessments
        self.fleet_is_at_work = any(s.activity in MID_TURN and not s.is_group for s in assessments)
        with self._lock, self._dispatcher.dispatching():
            states = self._reconciler.reconcile(assessments)
            self.open_instances = {state.instance for state in states}
            self._save(states)

    def _carry_out(self, decision: Decision) -> Delivery:
        delivery = self._plugins.actuator(decision.ladder).carry_out(decision)
        is_sent = delivery.status in (DecisionStatus.CONFIRMED, DecisionStatus.UNCONFIRMED)
        # A person's words are no remedy, so trouble after them is a new incident and no relapse.
        if is_sent and decision.ladder != OPERATOR:
            done = f"{decision.action} {decision.ladder}"
            event = own_event(EventKind.DELIVERY, decision.instance, self._clock(), name=done)
            event.run = decision.run
            self.evaluator.record(event)
        return delivery

    def _collect_deliveries(self) -> None:
        for decision, delivery in self._dispatcher.finished():
            with self._failures.caught(decision.instance):
                self._admission.record_delivery(decision, delivery, self._clock())

    def _save(self, states: Sequence[StateInterval] = ()) -> None:
        try:
            changed = self._ledger.save(self._clock(), states)
        except Exception:
            self.evaluator.note_failure()
            raise
        if changed and (batch := self._spans.of(changed, self._clock())).spans:
            self._export(batch)

    @contextmanager
    def _changing(self, incident_id: int) -> Iterator[Incident]:
        with self._lock:
            incident = self._ledger.incident(incident_id)
            yield incident
            self._ledger.note_incident(incident)
            self._save()
