"""Holds recent incidents and decisions in memory, and saves the changed ones together."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import count

from fleetward_core.incidents import Decision, Incident, StateInterval
from fleetward_core.settings import ActSettings
from fleetward_core.vocabulary import IncidentKind
from fleetward_store.journal import Journal
from fleetward_supervisor.changes import ChangeLog
from fleetward_supervisor.states import StateBuffer

_MEMORY_S = 86_400
_SAVE_ALL_EVERY_S = 60


class Ledger:
    """A write-back cache of the journal. An "act" is a decision that was sent.

    Budgets are counted from stored decisions, so a restart neither refills nor repeats them.

    A new state and a changed incident or decision are written at once. That a state or an incident
    has lasted is written once a minute, so a killed daemon loses at most that much observed time.
    """

    def __init__(self, journal: Journal, limits: ActSettings, now: float) -> None:
        self._journal = journal
        self._memory_s = max(_MEMORY_S, limits.refill_s, limits.cool_down_s)
        recent = journal.incidents_since(now - self._memory_s)
        self._incidents = {incident.id: incident for incident in recent}
        self._decisions: dict[int, list[Decision]] = {}  # by incident
        for decision in journal.decisions(recent):
            self._decisions.setdefault(decision.incident_id, []).append(decision)
        self._changes = ChangeLog(recent, self.all_decisions())
        self.decision_ids = count(journal.next_id("decisions"))
        self._unsaved_incidents: dict[int, Incident] = {}
        self._unsaved_decisions: dict[int, Decision] = {}
        self._saved_incidents: dict[int, Incident] = {}
        self._states = StateBuffer(now)
        self._saved_all_at = now

    def incident(self, incident_id: int) -> Incident:
        return self._incidents.get(incident_id) or self._journal.incident(incident_id)

    def open_incidents(self) -> list[Incident]:
        return [incident for incident in self._incidents.values() if incident.closed_at is None]

    def decisions(self, incident: Incident) -> list[Decision]:
        return self._decisions.get(incident.id, [])

    def last_decision(self, incident: Incident) -> Decision | None:
        return next(reversed(self.decisions(incident)), None)

    def all_decisions(self) -> Iterator[Decision]:
        for decisions in self._decisions.values():
            yield from decisions

    def acts_since(self, since: float) -> list[Decision]:
        return [d for d in self.all_decisions() if d.acted_at is not None and d.acted_at >= since]

    def acts_since_healthy(self, incident: Incident, gap_s: float) -> list[Decision]:
        """Returns what was sent since the run last had no incident for `gap_s`, in order."""
        acts, trouble_began = list[Decision](), incident.onset_at
        own = [each for each in self._incidents.values() if _share_budget(each, incident)]
        for earlier in sorted(own, key=lambda each: each.id, reverse=True):
            if trouble_began - (earlier.closed_at or trouble_began) < gap_s:
                done = [d for d in self.decisions(earlier) if d.acted_at is not None]
                acts += done
                if done or earlier.kind != IncidentKind.REQUEST:  # skips refused requests
                    trouble_began = min(trouble_began, earlier.onset_at)
        return sorted(acts, key=lambda decision: decision.id)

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

    def save(self, now: float, states: Sequence[StateInterval] = ()) -> list[Decision]:
        """Returns the changed decisions. If the store fails, they wait for the next call."""
        self._states.add(states)
        changed = list(self._unsaved_decisions.values())
        incidents = list(self._unsaved_incidents.values())
        if is_all_due := abs(now - self._saved_all_at) >= _SAVE_ALL_EVERY_S:
            intervals = self._states.unsaved()
        else:
            intervals = self._states.of_changed()
            # After a restart, a step whose fault seems older than the last remedy would expire.
            decided = {decision.incident_id for decision in changed}
            incidents = [i for i in incidents if i.id in decided or not self._has_only_lasted(i)]
        if incidents or changed or intervals or self._changes.unsaved:
            self._changes.note(incidents, changed, states, now)
            self._journal.save(incidents, changed, intervals, changes=self._changes.unsaved)
            self._changes.unsaved.clear()
            self._unsaved_decisions.clear()
            self._states.drop(intervals)
            for incident in incidents:
                self._saved_incidents[incident.id] = deepcopy(incident)
                del self._unsaved_incidents[incident.id]
        if is_all_due:
            self._saved_all_at = now
        self._journal.show_unsaved(
            # From the saved copies, since the next tick changes the incidents while others read.
            [
                _prolonged(self._saved_incidents[number], incident)
                for number, incident in self._unsaved_incidents.items()
            ],
            self._states.unsaved(),
            self._states.observed_at,
        )
        for incident in list(self._incidents.values()):
            if now - (incident.closed_at or now) > self._memory_s:
                del self._incidents[incident.id]
                self._decisions.pop(incident.id, None)
                self._saved_incidents.pop(incident.id, None)
                self._unsaved_incidents.pop(incident.id, None)
        return changed

    def make_all_due(self) -> None:
        """Makes the next `save` write everything."""
        self._saved_all_at = -math.inf

    def _has_only_lasted(self, incident: Incident) -> bool:
        saved = self._saved_incidents.get(incident.id)
        return saved is not None and _prolonged(saved, incident) == incident


def _share_budget(earlier: Incident, incident: Incident) -> bool:
    """Whether both are of one run. An incident with no run is of the instance's main run."""
    if earlier.instance != incident.instance:
        return False
    if earlier.parent_run or incident.parent_run:
        return earlier.run == incident.run
    # A server that keeps dying is on another request each time, and its restarts must back off.
    is_crashing = earlier.kind == incident.kind == IncidentKind.CRASHED
    return is_crashing or None in (earlier.run, incident.run) or earlier.run == incident.run


def _prolonged(saved: Incident, current: Incident) -> Incident:
    """The saved incident, with the fields that change merely because its fault goes on."""
    return replace(saved, held_at=current.held_at, evidence=current.evidence)
