"""What a supervisor asks to have done. The same guards judge it as any other decision.

Each request is an incident with one step, so that it is listed, explained, approved and counted
against its instance's budget like the rest. No finding opens or closes it, so the fold lacks it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fleetward_core.errors import FleetwardError
from fleetward_core.incidents import Assessment, Decision, Finding, Incident
from fleetward_core.text import duration, inert
from fleetward_core.vocabulary import (
    PENDING,
    Action,
    Activity,
    DecisionStatus,
    IncidentKind,
    Outcome,
    Verdict,
)
from fleetward_supervisor.decider import Decider
from fleetward_supervisor.failures import InstanceFailures
from fleetward_supervisor.guards import UNSAFE_SCREEN
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.policy.messages import relayed, supervisors_words
from fleetward_supervisor.policy.planner import Planner

_POSSIBLE = (Action.INTERVENE, Action.INTERRUPT, Action.SPAWN_HELPER, Action.TERMINATE)
_LIFE_S = 1800  # nothing shows whether a request still makes sense, so it does not wait for ever


@dataclass(frozen=True)
class ActionRequest:
    action: Action
    instance: str
    text: str  # the message, the new agent's task, or the reason to terminate
    by: str


class Requests:
    def __init__(
        self, ledger: Ledger, planner: Planner, decider: Decider, incident_ids: Iterator[int]
    ) -> None:
        self._ledger = ledger
        self._planner = planner
        self._decider = decider
        self._incident_ids = incident_ids
        self._new: set[int] = set()  # opened since the last tick's assessments may have been made
        self.being_terminated: set[str] = set()

    def open(self, request: ActionRequest, now: float) -> int:
        """Returns the id of its incident. The next tick takes it to the guards."""
        if request.action not in _POSSIBLE:
            raise FleetwardError(f"a request can be to {', '.join(_POSSIBLE)}")
        words = supervisors_words(request.text)
        for incident, step in self._under_way():
            if (step.instance, step.action) == (request.instance, request.action):
                raise FleetwardError(f"request {incident.id} to {step.action} it is still open")
        evidence = inert(f"{request.by} asks to {request.action}: {words}")
        incident = Incident(
            id=next(self._incident_ids),
            instance=request.instance,
            kind=IncidentKind.REQUEST,
            detectors=[IncidentKind.REQUEST],
            evidence=evidence,
            confidence=1,
            onset_at=now,
            detected_at=now,
            held_at=now,
        )
        step = self._planner.draft(incident, request.action, evidence, "it was asked for", now)
        step.message = None if request.action == Action.TERMINATE else relayed(words)
        self._ledger.note_incident(incident)
        self._ledger.note_decision(step)
        self._new.add(incident.id)
        return incident.id

    def advance(
        self, assessments: Mapping[str, Assessment], now: float, failures: InstanceFailures
    ) -> None:
        for incident, step in self._under_way():
            seen = assessments.get(incident.instance)
            if step.status in PENDING and (seen or incident.id not in self._new):
                with failures.caught(incident.instance):
                    self._judge(incident, step, seen, now)
            if step.status not in (*PENDING, DecisionStatus.ACTING):
                incident.closed_at, incident.outcome = now, Outcome.FINISHED
                self._ledger.note_incident(incident)
        self._new.clear()
        ending = (Action.TERMINATE, DecisionStatus.ACTING)
        self.being_terminated = {
            s.instance for _, s in self._under_way() if (s.action, s.status) == ending
        }

    def _judge(
        self, incident: Incident, step: Decision, seen: Assessment | None, now: float
    ) -> None:
        if seen is None or seen.activity == Activity.EXITED:
            self._decider.expire(incident, "the instance has ended, or is no longer watched")
        elif incident.acknowledged_at or incident.verdict == Verdict.WRONG:
            self._decider.expire(incident, "a person has taken it over")
        elif now - incident.detected_at > _LIFE_S:
            self._decider.expire(incident, f"it was asked for over {duration(_LIFE_S)} ago")
        elif seen.at >= incident.detected_at:  # else it came in the middle of this tick
            claim = Finding(
                incident.kind, incident.kind, 1, incident.evidence, incident.onset_at, 0
            )
            step.client = seen.client
            is_held = (step.action, step.guard) == (Action.INTERRUPT, UNSAFE_SCREEN.name)
            if is_held and seen.activity == Activity.AT_PROMPT:  # or it would hit the next turn
                step.action = Action.INTERVENE
            self._decider.guard(incident, step, claim, seen)

    def _under_way(self) -> list[tuple[Incident, Decision]]:
        return [
            (incident, self._ledger.decisions(incident)[0])
            for incident in self._ledger.open_incidents()
            if incident.kind == IncidentKind.REQUEST
        ]
