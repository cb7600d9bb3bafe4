"""The actuator that reaches one run through its client's hooks, and leaves the rest to the panes.

A decision waits until a hook of that run calls. The answer to the call holds what the hook must
print, and the hook reports back once it has printed that.
"""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from fleetward_collector.hooks import Hook
from fleetward_core.actions import ACTIONS, HookOperation
from fleetward_core.client import Row
from fleetward_core.incidents import Decision
from fleetward_core.mailbox import Envelope, Mailbox
from fleetward_core.vocabulary import DecisionStatus
from fleetward_supervisor.actuators.base import Capabilities, Delivery, InstanceActuator
from fleetward_supervisor.policy.messages import SUBAGENT_STOPPED

# How long a decision waits for a hook. A run whose hooks are silent for longer is out of reach.
_WAIT_S = 45
_PARENT_WAIT_S = 10


@dataclass(frozen=True)
class _Mail:
    id: str
    decision: Decision
    run: str
    operation: HookOperation
    text: str


class HookActuator:
    def __init__(
        self,
        panes: InstanceActuator,
        objection: Callable[[Decision], str | None],
        clock: Callable[[], float],
        wait_s: float = _WAIT_S,
    ) -> None:
        """`objection` says why a decision may no longer be sent, as when the fleet is paused."""
        self._panes = panes
        self._objection = objection
        self._clock = clock
        self._wait_s = wait_s
        self._mailbox = Mailbox[_Mail, bool](wait_s, self._recipient_of)
        self._lock = threading.Lock()
        # By instance: when a hook of a run last called that could have done an operation.
        self._called_at: dict[str, dict[tuple[str, HookOperation], float]] = {}

    def capabilities(self, instance: str) -> Capabilities:
        return replace(self._panes.capabilities(instance), hooks=self._reach(instance))

    def carry_out(self, decision: Decision) -> Delivery:
        spec = ACTIONS[decision.action]
        if spec.hook is None or decision.run is None or decision.parent_run is None:
            return self._panes.carry_out(decision)
        if (decision.run, spec.hook) not in self._reach(decision.instance):
            if spec.hook == HookOperation.STOP:
                return self._panes.carry_out(decision)
            return Delivery(DecisionStatus.HELD, "its hooks no longer call")
        is_stop = spec.hook == HookOperation.STOP
        text = SUBAGENT_STOPPED if is_stop else decision.message or ""
        envelope = self._send(decision, decision.run, spec.hook, text, self._wait_s)
        if not envelope.reply:
            if envelope.holder:
                return Delivery(DecisionStatus.UNCONFIRMED, "a hook got it, and did not confirm")
            why = self._objection(decision) or "no hook of the sub-agent called in time"
            return Delivery(DecisionStatus.HELD, why)
        if not is_stop:
            return Delivery(DecisionStatus.CONFIRMED, "a hook gave the sub-agent the message")
        return Delivery(DecisionStatus.CONFIRMED, f"a hook stopped it{self._tell_parent(decision)}")

    def answer(self, instance: str, hook: Hook) -> Row:
        """Returns the answer to a hook that is bound to the instance: empty if nothing waits."""
        now = self._clock()
        possible = [each for each in HookOperation if hook.output(each, "") is not None]
        with self._lock:
            self._called_at = {
                name: recent
                for name, calls in self._called_at.items()
                if (recent := {key: at for key, at in calls.items() if now - at < self._wait_s})
            }
            calls = self._called_at.setdefault(instance, {})
            calls.update({(hook.run, operation): now for operation in possible})
        for operation in possible:
            recipient = _recipient(instance, hook.run, operation)
            for mail in self._mailbox.fetch(recipient):
                receipt = {"recipient": recipient, "id": mail.id}
                return {"output": hook.output(operation, mail.text), "receipt": receipt}
        return {}

    def confirm(self, recipient: str, mail_id: str) -> None:
        """Takes the receipt of a hook that has printed its output."""
        self._mailbox.reply(recipient, mail_id, True)

    def close(self) -> None:
        self._mailbox.close()

    def _tell_parent(self, decision: Decision) -> str:
        """The client tells the parent only that its sub-agent has finished."""
        if not (decision.message and decision.parent_run):
            return ""
        wait_s = min(self._wait_s, _PARENT_WAIT_S)
        sent = self._send(
            decision, decision.parent_run, HookOperation.MESSAGE, decision.message, wait_s
        )
        return ", and its parent was told why" if sent.reply else ""

    def _send(
        self, decision: Decision, run: str, operation: HookOperation, text: str, wait_s: float
    ) -> Envelope[_Mail, bool]:
        mail = _Mail(secrets.token_hex(8), decision, run, operation, text)
        return self._mailbox.send(
            mail.id, mail, wait_s, until=lambda: self._objection(decision) is not None
        )

    def _recipient_of(self, envelope: Envelope[_Mail, bool]) -> str | None:
        mail = envelope.message
        if self._objection(mail.decision):
            return None
        return _recipient(mail.decision.instance, mail.run, mail.operation)

    def _reach(self, instance: str) -> frozenset[tuple[str, HookOperation]]:
        now = self._clock()
        with self._lock:
            calls = self._called_at.get(instance, {})
            return frozenset(key for key, at in calls.items() if now - at < self._wait_s)


def _recipient(instance: str, run: str, operation: HookOperation) -> str:
    return repr((instance, run, operation.name))
