"""Works out the changes for the event stream from the rows that are about to be stored."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fleetward_collector.bounded import BoundedMap
from fleetward_core.incidents import Decision, Incident, StateInterval
from fleetward_core.stream import Change
from fleetward_core.vocabulary import State

_HEALTHY = (State.ACTIVE, State.HEALTHY, State.WAITING, State.IDLE, State.FINISHED, State.UNKNOWN)
_RESTING = (State.WAITING, State.IDLE)
_SCORE_STEP = 0.25
_REMEMBERED = 100_000

_Data = dict[str, Any]


class ChangeLog:
    """Remembers what was last published about each subject, so that only changes are sent."""

    def __init__(self, incidents: Iterable[Incident], decisions: Iterable[Decision]) -> None:
        """The arguments were published by an earlier daemon, and are not published again."""
        self._published: BoundedMap[_Data] = BoundedMap(_REMEMBERED)  # by subject
        self.unsaved: list[Change] = []
        self.note(list(incidents), list(decisions), (), 0)
        self.unsaved.clear()

    def note(
        self,
        incidents: Sequence[Incident],
        decisions: Sequence[Decision],
        states: Sequence[StateInterval],
        now: float,
    ) -> None:
        changes = [
            *(each for incident in incidents for each in self._of_incident(incident)),
            *(each for decision in decisions for each in self._of_decision(decision)),
            *(each for state in states for each in self._of_state(state)),
        ]
        self.unsaved += [Change(kind, instance, now, data) for kind, instance, data in changes]

    def _of_incident(self, incident: Incident) -> Iterator[tuple[str, str, _Data]]:
        data = {"incident": incident.id, "kind": incident.kind, "outcome": incident.outcome}
        if self._has_changed(f"incident {incident.id}", data):
            found = {"evidence": incident.evidence, "detectors": list(incident.detectors)}
            yield "incident", incident.instance, data | found | _run_of(incident)

    def _of_decision(self, decision: Decision) -> Iterator[tuple[str, str, _Data]]:
        data = {key: getattr(decision, key) for key in ("action", "status", "guard", "result")}
        if self._has_changed(f"decision {decision.id}", data):
            ids = {"decision": decision.id, "incident": decision.incident_id}
            yield "decision", decision.instance, ids | data | _run_of(decision)

    def _of_state(self, interval: StateInterval) -> Iterator[tuple[str, str, _Data]]:
        name, healthy = interval.instance, interval.state in _HEALTHY
        run: _Data = {"run": interval.run}
        previous = (self._published.get(f"state {name}") or {}).get("state")
        if self._has_changed(f"state {name}", {"state": interval.state}):
            doing = {"activity": interval.activity, "waiting_for": interval.waiting_for}
            yield "state", name, {"state": interval.state, "previous": previous} | doing | run
            if interval.state in _RESTING and previous not in _RESTING:
                yield "idle", name, {"reason": None} | run
        last = self._published.get(f"health {name}")
        if (
            not last
            or last["healthy"] != healthy
            or abs(last["score"] - interval.score) >= _SCORE_STEP
        ):
            data = {"healthy": healthy, "score": interval.score, "busy_ratio": interval.busy_ratio}
            self._published.put(f"health {name}", data)
            yield "health", name, data | run

    def _has_changed(self, subject: str, data: _Data) -> bool:
        has_changed = self._published.get(subject) != data
        self._published.put(subject, data)
        return has_changed


def _run_of(record: Incident | Decision) -> _Data:
    return {"run": record.run, "parent_run": record.parent_run}
