"""The routes of `peek`, `send` and `answer`. No MCP tool or worker's token reaches them."""

from dataclasses import asdict, dataclass

from pydantic import BaseModel
from starlette.requests import Request
from starlette.routing import Route

from fleetward.api.routes.control import read_body, route
from fleetward.api.views.context import Scope, ViewContext
from fleetward.api.views.instance import screen
from fleetward.federation.relay import Relay
from fleetward_collector.panes.servers import PaneServers
from fleetward_collector.panes.tracker import Question
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError, UnknownResultError
from fleetward_core.incident_kinds import OPERATOR
from fleetward_core.incidents import Incident
from fleetward_core.vocabulary import (
    DIALOG,
    MID_TURN,
    Action,
    Activity,
    DecisionStatus,
    IncidentKind,
)
from fleetward_models.detectors.needs_input import unseen_dialog
from fleetward_store.journal import Journal
from fleetward_supervisor.loop import Supervisor
from fleetward_supervisor.policy.requests import OperatorRequest
from fleetward_terminal.dialog_keys import CHANGED

_LOOK_AGAIN = f"nothing was sent, because {CHANGED}; look at it again"
_HINTS = {
    "mode": "`fleetward mode approve` changes that",
    "paused": "`fleetward resume` ends that",
    "unsafe_screen": "`fleetward peek` shows the screen",
}


class _Message(BaseModel):
    instance: str
    text: str = ""
    interrupt: bool = False


class _Answer(BaseModel):
    id: int | str  # an incident's number, or a question's id
    choice: str


@dataclass(frozen=True)
class OperatorRoutes:
    context: ViewContext
    supervisor: Supervisor
    panes: PaneServers | None

    def routes(self, relay: Relay) -> list[Route]:
        return [
            route("POST", "/peek", relay.about_instance("peek", self._peek)),
            route("POST", "/send", relay.about_instance("send", self._send)),
            route("POST", "/choices", relay.choosing(self._answer)),
        ]

    def _peek(self, _: Request, body: bytes) -> Row:
        name = read_body(_Message, body).instance
        view = screen(self.context, Scope(self.context.queries.clock(), subject=name))
        if view.pane is None:
            self._check_is_open(name)
            raise FleetwardError(f"{name} is in no pane that is being watched")
        return asdict(view)

    def _send(self, _: Request, body: bytes) -> Row:
        message = read_body(_Message, body)
        name = message.instance
        self._check_is_open(name)
        target = self.panes and self.panes.target(name)
        reading = target.reading if target else None
        interrupts = message.interrupt
        if reading and reading.takes_keys:
            interrupts &= not reading.takes_message
            if reading.activity == Activity.DIALOG:
                raise FleetwardError(f"{name} shows a dialog; `fleetward peek` says how to answer")
            if reading.activity in MID_TURN and not (interrupts or reading.takes_message):
                raise FleetwardError(
                    f"{name} is in mid-turn; wait, or cancel that with --interrupt"
                )
        action = Action.INTERRUPT if interrupts else Action.INTERVENE
        return self._order(OperatorRequest(action, name, message.text))

    def _answer(self, _: Request, body: bytes) -> Row:
        answer = read_body(_Answer, body)
        name, question = (
            self._asked_in(answer.id) if isinstance(answer.id, int) else self._find(answer.id)
        )
        dialog, shown = (question.reading.dialog, question.id) if question else (None, None)
        if dialog is None:
            return self._order(
                OperatorRequest(Action.INTERVENE, name, answer.choice, question=shown)
            )
        labels = dialog.labels()
        number = _number_of(answer.choice, labels)
        return self._order(
            OperatorRequest(Action.ANSWER, name, labels[number - 1], question=shown, choice=number)
        )

    def _find(self, question_id: str) -> tuple[str, Question]:
        for tracker in self.panes.trackers() if self.panes else ():
            if (question := tracker.question) and question.id == question_id:
                return tracker.instance, question
        raise FleetwardError(_LOOK_AGAIN)

    def _asked_in(self, number: int) -> tuple[str, Question | None]:
        """The question is None for an agent in no pane, whose handler takes the answer."""
        incident = Journal(self.context.queries.database).incident(number)
        if incident.kind != IncidentKind.NEEDS_INPUT:
            raise FleetwardError(f"incident {number} ({incident.kind}) asks nothing; use `send`")
        if incident.closed_at is not None:
            raise FleetwardError(f"nothing was sent, because incident {number} is over")
        target = self.panes and self.panes.target(incident.instance)
        if not (target and target.reading and target.reading.takes_keys):
            # As a message, the answer could arrive later and be taken for one to another question.
            if {DIALOG, unseen_dialog.__name__} & set(incident.detectors):
                raise FleetwardError("its dialog is in no pane; answer it where it is shown")
            return incident.instance, None
        question = target.question
        if question is None and target.reading.activity == Activity.DIALOG:
            raise FleetwardError("the dialog's choices cannot be read; use `fleetward attach`")
        if question is None or not self._is_about(incident, question):
            raise FleetwardError(f"{_LOOK_AGAIN} with `fleetward peek`")
        return incident.instance, question

    def _is_about(self, incident: Incident, question: Question) -> bool:
        """A notice describes what was on the screen at detection, and nothing that came later."""
        reading = question.reading
        is_dialog = reading.dialog is not None
        if question.since > incident.detected_at or is_dialog != (DIALOG in incident.detectors):
            return False
        is_quoted = is_dialog and self.context.queries.settings.store.content != "hashes"
        return not is_quoted or (reading.detail or "") in incident.evidence

    def _check_is_open(self, name: str) -> None:
        if name not in self.supervisor.open_instances:
            raise FleetwardError(f"there is no open instance {name!r}; see `fleetward status`")

    def _order(self, request: OperatorRequest) -> Row:
        decision = self.supervisor.order(request, OPERATOR)
        if decision.acted_at is None:
            hint = f"; {_HINTS[decision.guard]}" if decision.guard in _HINTS else ""
            raise FleetwardError(f"nothing was sent, because {decision.result}{hint}")
        if decision.status != DecisionStatus.CONFIRMED:
            raise UnknownResultError(
                f"it was sent, but not confirmed: {decision.result or 'fleetward stopped'}"
            )
        return {"id": decision.incident_id, "instance": decision.instance, "sent": request.text}


def _number_of(choice: str, labels: list[str]) -> int:
    """Takes a choice's number, its whole label, or words with which only one label starts."""
    given, lowered = choice.strip().casefold(), [label.casefold() for label in labels]
    found = [at for at in range(len(labels)) if given == str(at + 1)]
    if not given.isdecimal():
        found = [at for at, label in enumerate(lowered) if label == given] or [
            at
            for at, label in enumerate(lowered)
            if given and label.startswith(given) and not label[len(given)].isalnum()
        ]
    if len(found) != 1:
        listed = "; ".join(f"{number}. {label}" for number, label in enumerate(labels, 1))
        raise FleetwardError(f"{choice!r} is not exactly one of the choices: {listed}")
    return found[0] + 1
