"""Keeps each open request until the guards have let it through or refused it.

A request is not a fault: it has no finding, and the fold never sees it. It is stored as a row of
the incidents table, of kind `request`, because people list, explain and approve it by that id.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from fleetward_core.errors import FleetwardError
from fleetward_core.incident_kinds import OPERATOR
from fleetward_core.incidents import Assessment, Decision, Incident
from fleetward_core.text import inert
from fleetward_core.vocabulary import (
    PENDING,
    Action,
    Activity,
    DecisionStatus,
    IncidentKind,
    Outcome,
)
from fleetward_supervisor.admission import Admission
from fleetward_supervisor.failures import InstanceFailures
from fleetward_supervisor.guards import UNSAFE_SCREEN
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.policy.base import Situation
from fleetward_supervisor.policy.requests import ActionRequest
from fleetward_supervisor.recorder import DecisionRecorder


@dataclass(frozen=True)
class OpenRequest:
    record: Incident  # the row under which it is stored and listed
    decision: Decision


class RequestQueue:
    """Its callers hold the supervisor's lock, and save the ledger afterwards."""

    def __init__(
        self,
        ledger: Ledger,
        recorder: DecisionRecorder,
        admission: Admission,
        incident_ids: Iterator[int],
    ) -> None:
        self._ledger = ledger
        self._recorder = recorder
        self._admission = admission
        self._incident_ids = incident_ids
        self._assessments: Mapping[str, Assessment] = {}  # of the last tick
        self._new: set[int] = set()  # these may be newer than the coming tick's assessments
        self.being_terminated: set[str] = set()

    def add(self, request: ActionRequest, now: float, ladder: str | None = None) -> OpenRequest:
        """The next tick puts it before the guards."""
        proposal = request.proposal()
        for other in self._open():
            if (
                other.record.instance == request.instance
                and other.decision.action == request.action
                # A person does not queue behind a request that waits for their own answer.
                and (other.decision.ladder == OPERATOR) == (ladder == OPERATOR)
            ):
                raise FleetwardError(
                    f"request {other.record.id} to {request.action} it is still open"
                )
        record = Incident(
            id=next(self._incident_ids),
            instance=request.instance,
            kind=IncidentKind.REQUEST,
            detectors=[IncidentKind.REQUEST],
            evidence=inert(request.evidence()),
            confidence=1,
            onset_at=now,
            detected_at=now,
            held_at=now,
        )
        decision = self._recorder.draft(record, proposal, now, ladder)
        self._ledger.note_incident(record)
        self._ledger.note_decision(decision)
        self._new.add(record.id)
        return OpenRequest(record, decision)

    def order(self, request: ActionRequest, ladder: str, now: float) -> OpenRequest:
        """Adds a person's own command, which needs no further approval, and judges it at once."""
        if (assessment := self._assessments.get(request.instance)) is None:
            raise FleetwardError(f"{request.instance} is not being watched")
        order = self.add(request, now, ladder)
        order.decision.client, order.decision.answered_at = assessment.client, now
        situation = replace(Situation.of_instance(order.record, assessment), at=now)
        try:
            self._admission.judge(situation, order.decision)
        finally:  # even after an error, no later tick may send it
            self._recorder.expire(order.record, "it could not be judged")
        self.being_terminated |= self._terminating()
        return order

    def advance(
        self, assessments: Mapping[str, Assessment], now: float, failures: InstanceFailures
    ) -> None:
        self._assessments = assessments
        for request in self._open():
            if request.decision.status in PENDING:
                with failures.caught(request.record.instance):
                    self._judge(request, assessments.get(request.record.instance), now)
            self.close_if_done(request, now)
        self._new.clear()
        self.being_terminated = self._terminating()

    def withdraw(self, request: OpenRequest, why: str, now: float) -> None:
        self._recorder.expire(request.record, why)
        self.close_if_done(request, now)

    def close_if_done(self, request: OpenRequest, now: float) -> None:
        is_done = request.decision.status not in (*PENDING, DecisionStatus.ACTING)
        if is_done and request.record.closed_at is None:
            request.record.closed_at, request.record.outcome = now, Outcome.FINISHED
            self._ledger.note_incident(request.record)

    def _judge(self, request: OpenRequest, assessment: Assessment | None, now: float) -> None:
        record, decision = request.record, request.decision
        if assessment is None:
            if record.id not in self._new:
                self._admission.judge_again(Situation(incident=record, at=now), decision)
        elif assessment.at >= decision.created_at:  # otherwise it came in the middle of this tick
            decision.client = assessment.client
            is_held = (decision.action, decision.guard) == (Action.INTERRUPT, UNSAFE_SCREEN.name)
            if is_held and assessment.activity == Activity.AT_PROMPT:
                decision.action = Action.INTERVENE  # an interrupt would now hit the next turn
            self._admission.judge_again(Situation.of_instance(record, assessment), decision)

    def _terminating(self) -> set[str]:
        decisions = (request.decision for request in self._open())
        terminating = (Action.TERMINATE, DecisionStatus.ACTING)
        return {each.instance for each in decisions if (each.action, each.status) == terminating}

    def _open(self) -> list[OpenRequest]:
        return [
            OpenRequest(record, self._ledger.decisions(record)[0])
            for record in self._ledger.open_incidents()
            if record.kind == IncidentKind.REQUEST
        ]
