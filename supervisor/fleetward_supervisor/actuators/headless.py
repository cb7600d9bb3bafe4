"""The actuator for the agent of `exec`. With no keyboard, a message needs a new process."""

from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import Action, DecisionStatus, Mode
from fleetward_supervisor.actuators.base import Capabilities, Delivery
from fleetward_terminal.headless import HeadlessAgent


class HeadlessActuator:
    def __init__(self, agent: HeadlessAgent, mode: Mode | None) -> None:
        self._agent = agent
        self._mode = mode

    def capabilities(self, instance: str) -> Capabilities:
        agent = self._agent
        if instance != agent.instance:
            return Capabilities()
        safe = {Action.TERMINATE} if agent.is_running else set[Action]()
        if agent.can_resume:
            safe |= {Action.INTERRUPT, Action.RESTART} if agent.is_running else {Action.INTERVENE}
        return Capabilities(
            has_process=True,
            mode=self._mode,
            safe_now=frozenset(safe),
            can_resume=agent.can_resume,
            conversation=agent.conversation,
        )

    def carry_out(self, decision: Decision) -> Delivery:
        if decision.action not in self.capabilities(decision.instance).safe_now:
            return Delivery(DecisionStatus.REFUSED, "its process has just started or ended")
        if decision.action == Action.TERMINATE:
            self._agent.end()
            return Delivery(DecisionStatus.CONFIRMED, "its processes were stopped")
        if not decision.message:
            return Delivery(DecisionStatus.REFUSED, "there is no message to send")
        stopped = "its processes were stopped, and " if self._agent.is_running else ""
        self._agent.resume(decision.message)
        done = f"{stopped}its conversation was resumed with the message"
        return Delivery(DecisionStatus.CONFIRMED, done)
