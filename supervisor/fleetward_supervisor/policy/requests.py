"""The policy for requests: actions that a person or a supervising agent asks for by name."""

from dataclasses import dataclass

from fleetward_core.actions import ACTIONS
from fleetward_core.errors import FleetwardError
from fleetward_core.incidents import Decision
from fleetward_core.text import duration
from fleetward_core.vocabulary import Action, Activity
from fleetward_supervisor.actuators.base import InstanceActuator
from fleetward_supervisor.policy.base import Proposal, Situation, Target
from fleetward_supervisor.policy.messages import checked_text, one_line, relayed
from fleetward_supervisor.recorder import TAKEN_OVER

_LIFE_S = 1800  # nothing shows whether a request still makes sense, so it does not wait for ever
_COMMAND_MARKS = tuple("/!#?&$")


@dataclass(frozen=True)
class ActionRequest:
    action: Action
    instance: str
    text: str  # the message, the new agent's task, or the reason to terminate
    by: str

    def proposal(self) -> Proposal:
        """Raises FleetwardError if the action may not be requested, or the text is unfit."""
        spec = ACTIONS[self.action]
        if not spec.can_be_requested:
            possible = (action for action, each in ACTIONS.items() if each.can_be_requested)
            raise FleetwardError(f"a request can be to {', '.join(possible)}")
        text = checked_text(self.text)
        return Proposal(
            action=self.action,
            instance=self.instance,
            rationale="it was asked for",
            message=None if spec.halts_agent else relayed(text),
        )

    def evidence(self) -> str:
        return f"{self.by} asks to {self.action}: {checked_text(self.text)}"


@dataclass(frozen=True)
class OperatorRequest(ActionRequest):
    """A person's own message or choice. It is sent as they wrote it, and stored redacted."""

    by: str = "a person"
    question: str | None = None
    choice: int | None = None

    def proposal(self) -> Proposal:
        text = self.text if self.choice else one_line(self.text)
        if not self.choice and text.startswith(_COMMAND_MARKS):
            raise FleetwardError(
                f"a client takes a message that starts with {text[0]!r} for a command; "
                "start with a word, or use `fleetward attach`"
            )
        return Proposal(
            action=self.action,
            instance=self.instance,
            rationale="a person asked",
            message=text,
            question=self.question,
            choice=self.choice,
        )

    def evidence(self) -> str:
        """It leaves their words to the decision's message, which the store can hash."""
        if self.choice:
            return f"{self.by} answers a dialog with choice {self.choice}"
        return f"{self.by} {'answers its question' if self.question else 'sends a message'}"


class RequestPolicy:
    """A request has the one step that its sender proposed, and no remedy follows that."""

    def __init__(self, actuator: InstanceActuator) -> None:
        self._actuator = actuator

    def propose(self, situation: Situation) -> None:
        return None

    def has_new_step(self, situation: Situation) -> bool:
        return False

    def why_outdated(self, situation: Situation, decision: Decision) -> str | None:
        if situation.assessment is None or situation.assessment.activity == Activity.EXITED:
            return "the instance has ended, or is no longer watched"
        if situation.incident.is_taken_over:
            return TAKEN_OVER
        if situation.at - decision.created_at > _LIFE_S:
            return f"it was asked for over {duration(_LIFE_S)} ago"
        return None

    def target(self, situation: Situation, decision: Decision) -> Target:
        capabilities = self._actuator.capabilities(decision.instance)
        return Target(
            action=decision.action,
            capabilities=capabilities,
            # Only the pane can check that the question is still the one that was answered.
            command=None if decision.question else capabilities.command_for(decision.action),
            unbound=situation.is_unbound,
            by_hook=situation.goes_by_hook(decision, capabilities),
        )
