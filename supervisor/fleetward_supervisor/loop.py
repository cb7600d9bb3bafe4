"""The live loop: at each tick, assess every open instance, fold incidents, decide and act."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from fleetward_collector.own_records import own_event
from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind
from fleetward_core.incidents import Assessment, Decision, Incident, StateInterval
from fleetward_core.records import Batch
from fleetward_core.settings import Settings
from fleetward_core.text import duration
from fleetward_core.vocabulary import (
    MID_TURN,
    TASK_KINDS,
    TASK_PREFIX,
    Action,
    Activity,
    DecisionStatus,
    IncidentKind,
    Outcome,
    Verdict,
)
from fleetward_models.forests.model import Model
from fleetward_models.incidents import IncidentFold, still_stands
from fleetward_store.database import Database
from fleetward_store.journal import Journal
from fleetward_store.writer import Writer
from fleetward_supervisor.actuators.base import Actuator, Delivery
from fleetward_supervisor.coordinator import Coordinator, LocalCoordinator
from fleetward_supervisor.decider import Decider
from fleetward_supervisor.dispatcher import Dispatcher
from fleetward_supervisor.evaluator import Evaluator
from fleetward_supervisor.failures import InstanceFailures
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.notifications.notices import Notice
from fleetward_supervisor.overrides import Overrides
from fleetward_supervisor.policy.consultation import Consultant
from fleetward_supervisor.policy.planner import Planner
from fleetward_supervisor.policy.remedy_stats import RemedyStats
from fleetward_supervisor.policy.requests import ActionRequest, Requests
from fleetward_supervisor.spans import DecisionSpans
from fleetward_supervisor.states import StateLog
from fleetward_taskboard.live.board import LiveBoard
from fleetward_taskboard.live.policy import BoardPlanner

log = logging.getLogger(__name__)


class Supervisor:
    """`tick` is for one thread. People's answers may come from any."""

    def __init__(
        self,
        database: Database,
        writer: Writer,
        settings: Settings,
        clock: Callable[[], float],
        *,
        model: Callable[[], Model],
        actuator: Actuator,
        tell: Callable[[Notice], None],
        export: Callable[[Batch], object],
        has_agent: Callable[[], bool] = lambda: False,
        board: LiveBoard | None = None,
        coordinator: Coordinator | None = None,
        merge_remote: Callable[[Sequence[Assessment], pl.DataFrame, float], list[Assessment]]
        | None = None,
        is_losing_telemetry: Callable[[], bool] = lambda: False,
    ) -> None:
        """`merge_remote` adds what other hosts know to a tick's assessments.

        `is_losing_telemetry` tells of a store that refuses agents' records while it takes ours.
        """
        self._is_losing_telemetry = is_losing_telemetry
        self._merge_remote = merge_remote
        self._clock = clock
        self._actuator = actuator
        self._export = export
        self._journal = journal = Journal(database, settings.store)
        self._failures = InstanceFailures()
        self.watch = Evaluator(database, writer, settings, model, clock, self._failures)
        self.overrides = Overrides(journal, settings)
        self.fleet_is_at_work = False
        self.open_instances: set[str] = set()
        self._ledger = Ledger(journal, settings.act, clock())
        found = [i for i in self._ledger.open_incidents() if i.kind != IncidentKind.REQUEST]
        self._fold = IncidentFold(found, journal.next_id("incidents"))
        self.incident_ids, self.decision_ids = self._fold.ids, self._ledger.decision_ids
        remedy_stats = RemedyStats(journal.lessons())
        basis = (self._ledger, settings, actuator, self.overrides, remedy_stats)
        self._board = BoardPlanner(*basis, board) if board else None
        planner = self._board or Planner(*basis)
        consultant = Consultant(self._ledger, planner, settings, has_agent)
        self._decider = Decider(
            self._ledger,
            planner,
            remedy_stats,
            consultant,
            settings,
            tell,
            coordinator or LocalCoordinator(),
        )
        self._requests = Requests(self._ledger, planner, self._decider, self._fold.ids)
        self._states = StateLog()
        self._spans = DecisionSpans()
        self._dispatcher = Dispatcher(
            self._ledger, planner, self._decider, settings, clock, self._act
        )
        self._lock = threading.Lock()

    def tick(self) -> None:
        try:
            self._tick()
        except Exception:
            self.watch.note_failure()
            raise
        with self._lock:
            self._failures.end_tick()

    def problems(self) -> list[str]:
        """A sentence for each instance that the last tick could not supervise."""
        return self._failures.problems

    def answer(self, incident_id: int, approved: bool) -> None:
        with self._changing(incident_id) as incident:
            self._decider.answer(incident, approved, self._clock())

    def review(self, incident_id: int, verdict: Verdict) -> None:
        with self._changing(incident_id) as incident:
            incident.verdict = verdict
            if incident.closed_at is not None:
                self._decider.credit(incident)

    def acknowledge(self, incident_id: int) -> None:
        with self._changing(incident_id) as incident:
            if incident.closed_at is not None:
                raise FleetwardError(f"incident {incident_id} is over: {incident.outcome}")
            incident.acknowledged_at = incident.acknowledged_at or self._clock()

    def resume(self, instance: str) -> bool:
        with self._lock, self._dispatcher.dispatching():
            resumed = self._decider.resume(instance, self._clock())
            self._save()
            return resumed

    def request(self, request: ActionRequest) -> int:
        with self._lock:
            incident_id = self._requests.open(request, self._clock())
            self._save()
            return incident_id

    def escalate(self, incident_id: int, why: str) -> None:
        with self._changing(incident_id) as incident:
            self._decider.call_person(incident, why, self._clock())

    def add_past(self, incidents: Sequence[Incident]) -> int:
        """Stores incidents found in imported history, and returns how many were new."""
        with self._lock:
            return self._journal.add_past(incidents, self._fold.ids)

    def settle(self) -> None:
        """Let the actions that are under way end, and store how they went."""
        self._dispatcher.wait()
        with self._lock:
            self._collect_deliveries()
            self._save()

    def _tick(self) -> None:
        with self._lock:
            self._collect_deliveries()  # first, so that their events are in this tick
        if self._is_losing_telemetry():
            self.watch.note_failure()
        assessments = self.watch.look()
        if self._merge_remote:
            assessments = self._merge_remote(assessments, self.watch.scored, self._clock())
        self.fleet_is_at_work = any(s.activity in MID_TURN and not s.is_group for s in assessments)
        with self._lock, self._dispatcher.dispatching():
            if self._board:
                assessments = self._board.with_tasks(
                    assessments, self.watch.scored, self.watch.was_blind
                )
            self._save(self._supervise_all(assessments))

    def _supervise_all(self, assessments: list[Assessment]) -> list[StateInterval]:
        now = self._clock()
        present = {seen.instance for seen in assessments} | self._failures.instances()
        for instance in self._fold.instances() - present:
            if instance.startswith(TASK_PREFIX) or not self.watch.is_catching_up:
                with self._failures.caught(instance):
                    self._note(self._fold.abandon(instance, now), None)
        self._states.keep(set() if self.watch.was_blind else present)
        troubles = {}
        for seen in assessments:
            with self._failures.caught(seen.instance):
                troubles[seen.instance] = self._supervise(seen)
        instances = {seen.instance: seen for seen in assessments if not seen.is_group}
        self._requests.advance(instances, now, self._failures)
        failing = self._failures.instances() - {s.instance for s in assessments if s.is_group}
        self.open_instances = instances.keys() | failing
        return [
            self._states.observe_unknown(name, now, self._fold.open_incidents(name))
            if name in failing
            else self._states.observe(instances[name], troubles[name])
            for name in sorted(self.open_instances)
        ]

    def _supervise(self, seen: Assessment) -> list[Incident]:
        """Returns the incidents that its state should show."""
        earlier = self._fold.open_incidents(seen.instance)
        unsettled = [i.id for i in earlier if self._decider.is_unsettled(i, seen)]
        # While we stop and start an agent, its exit is neither a crash nor an ending.
        is_asked_to_end = seen.instance in self._requests.being_terminated
        if not (is_asked_to_end or any(self._is_being_stopped(incident) for incident in earlier)):
            self._note(self._fold.step(seen, unsettled), seen)
            for incident in self._fold.open_incidents(seen.instance):
                self._decider.advance(incident, seen)

        incidents = self._fold.open_incidents(seen.instance)
        if seen.activity == Activity.EXITED and not incidents and not seen.outage:
            self.watch.retire(seen.instance)
        return [
            incident
            for incident in incidents
            if incident.verdict != Verdict.WRONG
            and (still_stands(incident, seen) or incident.id in unsettled)
        ]

    def _is_being_stopped(self, incident: Incident) -> bool:
        last = self._ledger.last_decision(incident)
        drastic = last is not None and last.action in (Action.RESTART, Action.TERMINATE)
        return drastic and last is not None and last.status == DecisionStatus.ACTING

    def _note(self, changed: list[Incident], seen: Assessment | None) -> None:
        # All are noted first: the fold tells of a change only once, and concluding may fail.
        new = {incident.id for incident in changed if self._ledger.note_incident(incident)}
        for incident in changed:
            name = f"#{incident.id} {incident.instance}"
            if incident.id in new:
                log.warning("%s %s: %s", name, incident.kind, incident.evidence)
            if incident.closed_at is not None:
                took = duration(incident.closed_at - incident.detected_at)
                how = "resolved by new work" if incident.outcome == Outcome.RESOLVED else None
                log.info("%s %s, %s after detection", name, how or incident.outcome, took)
                self._decider.conclude(incident, seen)

    def _act(self, decision: Decision) -> Delivery:
        actor = self._board if self._board and decision.ladder in TASK_KINDS else self._actuator
        delivery = actor.carry_out(decision)
        if delivery.status in (DecisionStatus.CONFIRMED, DecisionStatus.UNCONFIRMED):
            done = f"{decision.action} {decision.ladder}"
            event = own_event(EventKind.DELIVERY, decision.instance, self._clock(), name=done)
            self.watch.record(event)
        return delivery

    def _collect_deliveries(self) -> None:
        for decision, delivery in self._dispatcher.finished():
            with self._failures.caught(decision.instance):
                self._decider.record(decision, delivery, self._clock())

    def _save(self, states: Sequence[StateInterval] = ()) -> None:
        try:
            changed = self._ledger.save(self._clock(), states)
        except Exception:
            self.watch.note_failure()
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
