"""The incidents and decisions that still bear on what may be done, and which are not stored yet."""

from collections.abc import Iterator, Sequence
from itertools import count

from fleetward_core.incidents import Decision, Incident, StateInterval
from fleetward_core.settings import Act
from fleetward_core.vocabulary import DecisionStatus
from fleetward_store.journal import Journal

_MEMORY_S = 86_400
_KEYS_SENT = (DecisionStatus.ACTING, DecisionStatus.CONFIRMED, DecisionStatus.UNCONFIRMED)


class Ledger:
    """Budgets are counted from stored decisions, so a restart neither refills nor repeats them."""

    def __init__(self, journal: Journal, limits: Act, now: float) -> None:
        self._journal = journal
        self._limits = limits
        self._memory_s = max(_MEMORY_S, limits.refill_s, limits.cool_down_s)
        recent = journal.incidents_since(now - self._memory_s)
        self._incidents = {incident.id: incident for incident in recent}
        self._decisions: dict[int, list[Decision]] = {}  # by incident
        for decision in journal.decisions(recent):
            self._decisions.setdefault(decision.incident_id, []).append(decision)
        self.decision_ids = count(journal.next_id("decisions"))
        self._unsaved_incidents: dict[int, Incident] = {}
        self._unsaved_decisions: dict[int, Decision] = {}

    def incident(self, incident_id: int) -> Incident | None:
        return self._incidents.get(incident_id) or self._journal.incident(incident_id)

    def open_incidents(self) -> list[Incident]:
        return [incident for incident in self._incidents.values() if incident.closed_at is None]

    def decisions(self, incident: Incident) -> list[Decision]:
        return self._decisions.get(incident.id, [])

    def all_decisions(self) -> Iterator[Decision]:
        for decisions in self._decisions.values():
            yield from decisions

    def note_incident(self, incident: Incident) -> bool:
        """Returns whether the incident is new."""
        is_new = incident.id not in self._incidents
        self._incidents[incident.id] = self._unsaved_incidents[incident.id] = incident
        return is_new

    def note_decision(self, decision: Decision) -> None:
        known = self._decisions.setdefault(decision.incident_id, [])
        if decision not in known:
            known.append(decision)
        self._unsaved_decisions[decision.id] = decision

    def save(self, now: float, states: Sequence[StateInterval] = ()) -> None:
        """If the store fails, the changes wait for the next call."""
        self._journal.save(
            list(self._unsaved_incidents.values()), list(self._unsaved_decisions.values()), states
        )
        self._unsaved_incidents.clear()
        self._unsaved_decisions.clear()
        for incident in list(self._incidents.values()):
            if now - (incident.closed_at or now) > self._memory_s:
                del self._incidents[incident.id]
                self._decisions.pop(incident.id, None)

    def budget_spent(self, incident: Incident) -> int:
        """Interrupts since the instance last went `refill_s` without an incident."""
        spent, trouble_began = 0, incident.onset_at
        for earlier in sorted(self._of(incident.instance), key=lambda i: i.id, reverse=True):
            if trouble_began - (earlier.closed_at or trouble_began) < self._limits.refill_s:
                spent += len(self._act_times(earlier))
                trouble_began = min(trouble_began, earlier.onset_at)
        return spent

    def cooled_at(self, instance: str) -> float:
        times = [at for incident in self._of(instance) for at in self._act_times(incident)]
        return max(times) + self._limits.cool_down_s if times else 0

    def acts_since(self, since: float) -> int:
        return sum(at >= since for i in self._incidents.values() for at in self._act_times(i))

    def _of(self, instance: str) -> list[Incident]:
        return [incident for incident in self._incidents.values() if incident.instance == instance]

    def _act_times(self, incident: Incident) -> list[float]:
        decisions = self.decisions(incident)
        return [d.acted_at for d in decisions if d.status in _KEYS_SENT and d.acted_at is not None]
