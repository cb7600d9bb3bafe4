"""Finds what is news, for subscribers, in the rows that the journal is about to store."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fleetward_collector.bounded import BoundedMap
from fleetward_core.incidents import Decision, Incident, StateInterval
from fleetward_core.stream import Change
from fleetward_core.vocabulary import State

_WELL = (State.ACTIVE, State.HEALTHY, State.WAITING, State.IDLE, State.FINISHED, State.UNKNOWN)
_RESTING = (State.WAITING, State.IDLE)
_SCORE_STEP = 0.25
_REMEMBERED = 100_000

_Data = dict[str, Any]


class ChangeLog:
    def __init__(self, incidents: Iterable[Incident], decisions: Iterable[Decision]) -> None:
        """Is given those that an earlier daemon has told of."""
        self._told: BoundedMap[_Data] = BoundedMap(_REMEMBERED)  # the last, by what it is about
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
        news = [
            *(each for incident in incidents for each in self._of_incident(incident)),
            *(each for decision in decisions for each in self._of_decision(decision)),
            *(each for state in states for each in self._of_state(state)),
        ]
        self.unsaved += [Change(kind, instance, now, data) for kind, instance, data in news]

    def _of_incident(self, incident: Incident) -> Iterator[tuple[str, str, _Data]]:
        data = {"incident": incident.id, "kind": incident.kind, "outcome": incident.outcome}
        if self._is_news(f"incident {incident.id}", data):
            found = {"evidence": incident.evidence, "detectors": list(incident.detectors)}
            yield "incident", incident.instance, data | found

    def _of_decision(self, decision: Decision) -> Iterator[tuple[str, str, _Data]]:
        data = {key: getattr(decision, key) for key in ("action", "status", "guard", "result")}
        if self._is_news(f"decision {decision.id}", data):
            ids = {"decision": decision.id, "incident": decision.incident_id}
            yield "decision", decision.instance, ids | data

    def _of_state(self, now: StateInterval) -> Iterator[tuple[str, str, _Data]]:
        name, healthy = now.instance, now.state in _WELL
        previous = (self._told.get(f"state {name}") or {}).get("state")
        if self._is_news(f"state {name}", {"state": now.state}):
            yield (
                "state",
                name,
                {"state": now.state, "previous": previous, "activity": now.activity},
            )
            if now.state in _RESTING and previous not in _RESTING:
                yield "idle", name, {"reason": None}
        last = self._told.get(f"health {name}")
        if not last or last["healthy"] != healthy or abs(last["score"] - now.score) >= _SCORE_STEP:
            data = {"healthy": healthy, "score": now.score, "busy_ratio": now.busy_ratio}
            self._told.put(f"health {name}", data)
            yield "health", name, data

    def _is_news(self, subject: str, data: _Data) -> bool:
        is_news = self._told.get(subject) != data
        self._told.put(subject, data)
        return is_news
