"""The live loop: at each tick, assess every open instance, fold incidents, decide and act."""

import logging
import threading
from collections.abc import Callable

from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind
from fleetward_core.incidents import Assessment, Decision, Incident, StateInterval
from fleetward_core.records import Batch
from fleetward_core.settings import Settings
from fleetward_core.text import duration
from fleetward_core.vocabulary import Activity, DecisionStatus, Outcome, Verdict
from fleetward_models.learning.model import Model
from fleetward_store.database import Database
from fleetward_store.journal import Journal
from fleetward_store.writer import Writer
from fleetward_supervisor.decider import Decider
from fleetward_supervisor.hands import Hands, Reach
from fleetward_supervisor.incidents import IncidentFold, standing_finding
from fleetward_supervisor.keyboard import Delivery
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.states import StateLog
from fleetward_supervisor.watch import Watch, own_event

_CUT_SHORT = Delivery(DecisionStatus.UNCONFIRMED, "fleetward stopped while it was interrupting it")

log = logging.getLogger(__name__)


class Supervisor:
    """`tick` is for one thread. People's answers may come from any."""

    def __init__(
        self,
        database: Database,
        writer: Writer,
        settings: Settings,
        model: Callable[[], Model],
        reach: Reach | None,
        clock: Callable[[], float],
    ) -> None:
        self._writer = writer
        self._settings = settings
        self._reach = reach
        self._clock = clock
        journal = Journal(database)
        self._watch = Watch(database, writer, settings, model, clock)
        self._ledger = Ledger(journal, settings.act, clock())
        self._fold = IncidentFold(self._ledger.open_incidents(), journal.next_id("incidents"))
        self._decider = Decider(self._ledger, settings)
        self._states = StateLog()
        self._hands = Hands(self._act)
        self._lock = threading.Lock()
        for decision in self._intents():
            self._decider.record(decision, _CUT_SHORT, clock())

    def tick(self) -> None:
        with self._lock:
            self._collect_deliveries()  # first, so that their events are in this tick
        assessments = self._watch.look()
        now = self._watch.now or self._clock()
        with self._lock:
            present = {seen.instance for seen in assessments}
            for instance in self._fold.instances() - present:
                self._note(self._fold.abandon(instance, now), None)
            self._states.keep(set() if self._watch.was_blind else present)
            states = [state for seen in assessments if (state := self._supervise(seen))]
            self._ledger.save(now, states)
            for decision in self._intents():  # only now that they are stored
                self._hands.start(decision)

    def answer(self, incident_id: int, approved: bool) -> None:
        with self._lock:
            self._decider.answer(self._incident(incident_id), approved, self._clock())
            self._ledger.save(self._clock())

    def review(self, incident_id: int, verdict: Verdict) -> None:
        with self._lock:
            incident = self._incident(incident_id)
            incident.verdict = verdict
            self._ledger.note_incident(incident)
            self._ledger.save(self._clock())

    def settle(self) -> None:
        """Let the actions that are under way end, and store how they went."""
        self._hands.wait()
        with self._lock:
            self._collect_deliveries()
            self._ledger.save(self._clock())

    def _supervise(self, seen: Assessment) -> StateInterval | None:
        earlier = self._fold.open_incidents(seen.instance)
        unsettled = [i.id for i in earlier if self._decider.is_unsettled(i, seen)]
        self._note(self._fold.step(seen, unsettled), seen)

        incidents = self._fold.open_incidents(seen.instance)
        for incident in incidents:
            target = self._reach.target(seen.instance) if self._reach else None
            self._decider.advance(incident, seen, target)
        troubles = [
            incident
            for incident in incidents
            if incident.verdict != Verdict.WRONG
            and (standing_finding(incident, seen) or incident.id in unsettled)
        ]
        if seen.activity == Activity.EXITED and not incidents and not seen.outage:
            self._watch.retire([seen.instance])
        return None if seen.is_group else self._states.observe(seen, troubles)

    def _note(self, changed: list[Incident], seen: Assessment | None) -> None:
        for incident in changed:
            name = f"#{incident.id} {incident.instance}"
            if self._ledger.note_incident(incident):
                log.warning("%s %s: %s", name, incident.kind, incident.evidence)
            if incident.closed_at is not None:
                took = duration(incident.closed_at - incident.detected_at)
                how = "resolved by new work" if incident.outcome == Outcome.RESOLVED else None
                log.info("%s %s, %s after detection", name, how or incident.outcome, took)
                self._decider.conclude(incident, seen)

    def _intents(self) -> list[Decision]:
        return [d for d in self._ledger.all_decisions() if d.status == DecisionStatus.ACTING]

    def _act(self, decision: Decision) -> Delivery:
        assert self._reach and decision.message
        target = self._reach.target(decision.instance)
        if target is None:
            return Delivery(DecisionStatus.REFUSED, "its pane is gone")
        delivery = self._reach.interrupt(target, decision.message)
        if delivery.status != DecisionStatus.REFUSED:
            kind = self._incident(decision.incident_id).kind
            event = own_event(EventKind.DELIVERY, decision.instance, self._clock(), name=kind)
            self._writer.write(Batch(events=[event]))
        return delivery

    def _collect_deliveries(self) -> None:
        for decision, delivery in self._hands.finished():
            self._decider.record(decision, delivery, self._clock())

    def _incident(self, incident_id: int) -> Incident:
        if incident := self._ledger.incident(incident_id):
            return incident
        raise FleetwardError(f"there is no incident {incident_id}; see `fleetward incidents`")
