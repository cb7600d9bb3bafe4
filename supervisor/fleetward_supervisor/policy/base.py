"""The `Policy` protocol, by which ladders, the task board and requests propose decisions."""

from dataclasses import dataclass
from typing import Protocol, Self

from fleetward_core.commands import CommandKind
from fleetward_core.incidents import Assessment, Decision, Finding, Incident
from fleetward_core.vocabulary import AT_REST, Action
from fleetward_supervisor.actuators.base import Capabilities

SUPERSEDED = "another step is called for now"


@dataclass(frozen=True, kw_only=True)
class Situation:
    """An open incident, and what is known about its subject at one moment."""

    incident: Incident
    at: float
    finding: Finding | None = None  # None if the fault has passed, and for a request
    assessment: Assessment | None = None  # None if the subject is no instance, or is not watched
    outage: bool = False
    main: Assessment | None = None  # of the instance's main run, when a step is to be chosen

    @classmethod
    def of_instance(
        cls, incident: Incident, assessment: Assessment, finding: Finding | None = None
    ) -> Self:
        at, outage = assessment.at, assessment.outage
        return cls(incident=incident, at=at, finding=finding, assessment=assessment, outage=outage)

    @property
    def is_at_rest(self) -> bool:
        return self.assessment is not None and self.assessment.activity in AT_REST

    def goes_by_hook(self, decision: Decision, capabilities: Capabilities) -> bool:
        """An error or an Escape can end a turn with no hook to say so, and then none will call."""
        return not self.is_at_rest and capabilities.hook_for(decision) is not None

    @property
    def is_unbound(self) -> bool:
        return self.assessment is not None and self.assessment.unbound


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """A step that a policy wants taken. It becomes a decision, which the guards then judge."""

    action: Action
    instance: str  # what is acted on: an instance, a task or the board
    rationale: str
    message: str | None = None
    client: str | None = None
    summary: str | None = None  # for the person who is asked to approve, if `action` says little
    question: str | None = None
    choice: int | None = None


@dataclass(frozen=True, kw_only=True)
class Target:
    """The instance that a decision acts on, and how the decision would reach it now."""

    action: Action  # what the instance gets, which can differ from the decision's own action
    capabilities: Capabilities
    command: CommandKind | None  # what a handler would get; None leaves it to the pane
    unbound: bool  # some of the telemetry behind the decision could be anyone's
    by_hook: bool = False
    peer: str | None = None
    items: int | None = None  # how much queued work moves to the peer


class Policy(Protocol):
    """Chooses the steps for some ladders. It changes nothing and sends nothing."""

    def propose(self, situation: Situation) -> Proposal | None:
        """Returns the next step, or None if no remedy is left."""

    def why_outdated(self, situation: Situation, decision: Decision) -> str | None:
        """Returns why a decision that is still waiting should be dropped, if it should."""

    def has_new_step(self, situation: Situation) -> bool:
        """Whether a step has become possible since the incident was escalated."""

    def target(self, situation: Situation, decision: Decision) -> Target | None:
        """Returns None if the decision sends nothing to an instance, as an edit of a file."""
