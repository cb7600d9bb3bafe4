"""The actuator that reaches one run through its client's hooks, and leaves the rest to the panes.

A decision waits until a hook of that run calls. The answer to the call holds what the hook must
print, and the hook reports back once it has printed that.
"""

import math
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from fleetward_collector.hooks import Hook
from fleetward_core.actions import HookOperation
from fleetward_core.client import Row
from fleetward_core.incident_kinds import OPERATOR
from fleetward_core.incidents import Decision
from fleetward_core.mailbox import Envelope, Mailbox
from fleetward_core.vocabulary import Action, DecisionStatus
from fleetward_supervisor.actuators.base import Capabilities, Delivery, InstanceActuator
from fleetward_supervisor.policy.messages import SUBAGENT_STOPPED, TURN_ENDED

# How long a decision waits for a hook. A run whose hooks are silent for longer is out of reach.
_WAIT_S = 45
_WAITS_IF_ONLY_WAY = 6  # with no pane to fall back on, a slow loop is worth waiting for
_PARENT_WAIT_S = 10
_TOLD_FOR_S = 600  # within this time, a second interrupt is by keys or signals, where possible
_PROMPT_SEEN_S = 10  # by then the detectors have seen a prompt, and judge the turn that it began
_RESULTS = {
    HookOperation.MESSAGE: "a hook gave it the message",
    HookOperation.DENY: "a hook refused its next call, and gave it the message",
    HookOperation.STOP: "a hook ended its turn",
}


@dataclass(frozen=True)
class HookAnswer:
    """What a hook must print, and what it reports back once it has."""

    operation: HookOperation
    output: Row | None
    recipient: str
    id: str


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
        self._interrupted_at: dict[str, float] = {}  # by run
        self._prompted_at: dict[str, float] = {}  # by run

    def capabilities(self, instance: str) -> Capabilities:
        others, now = self._panes.capabilities(instance), self._clock()
        with self._lock:
            calls = self._called_at.get(instance, {})
            reach = (key for key, at in calls.items() if now - at < self._patience_s(others))
            told = (run for run, at in self._interrupted_at.items() if now - at < _TOLD_FOR_S)
            return replace(others, hooks=frozenset(reach), told_by_hook=frozenset(told))

    def carry_out(self, decision: Decision) -> Delivery:
        capabilities = self.capabilities(decision.instance)
        way = capabilities.hook_for(decision)
        if way is None:
            is_for_subagent = decision.parent_run and decision.action == Action.INTERVENE
            if is_for_subagent or not capabilities.is_controlled:
                return Delivery(DecisionStatus.HELD, "its hooks no longer call")
            return self._panes.carry_out(decision)
        run, operation = way
        text = decision.message or ""
        if operation == HookOperation.STOP:
            text = SUBAGENT_STOPPED if decision.parent_run else TURN_ENDED
        envelope = self._send(decision, run, operation, text, self._patience_s(capabilities))
        if decision.action == Action.INTERRUPT and envelope.holder:
            with self._lock:
                self._interrupted_at = self._with_now(self._interrupted_at, run)
        if not envelope.reply:
            if envelope.holder:
                return Delivery(DecisionStatus.UNCONFIRMED, "a hook got it, and did not confirm")
            why = self._why_withdrawn(envelope.message) or "no hook of its run called in time"
            return Delivery(DecisionStatus.HELD, why)
        if decision.action == Action.STOP_SUBAGENT:
            told = self._tell_parent(decision)
            return Delivery(DecisionStatus.CONFIRMED, f"a hook stopped it{told}")
        return Delivery(DecisionStatus.CONFIRMED, _RESULTS[operation])

    def answer(self, instance: str, hook: Hook) -> HookAnswer | None:
        """Returns what a hook of that instance must do, or None if nothing waits for it."""
        possible = [each for each in HookOperation if hook.output(each, "") is not None]
        self._note_call(instance, hook, possible)
        for operation in possible:
            recipient = _recipient(instance, hook.run, operation)
            for mail in self._mailbox.fetch(recipient):
                return HookAnswer(operation, hook.output(operation, mail.text), recipient, mail.id)
        return None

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
            mail.id, mail, wait_s, until=lambda: self._why_withdrawn(mail) is not None
        )

    def _why_withdrawn(self, mail: _Mail) -> str | None:
        """A person who has stopped a loop and typed a prompt must not get the loop's remedy."""
        decision, prompted_at = mail.decision, self._prompted_at.get(mail.run, -math.inf)
        is_remedy = decision.ladder != OPERATOR and mail.run != decision.parent_run
        if is_remedy and self._clock() - prompted_at < _PROMPT_SEEN_S:
            return "it has just been given a prompt"
        return self._objection(decision)

    def _recipient_of(self, envelope: Envelope[_Mail, bool]) -> str | None:
        mail = envelope.message
        if self._why_withdrawn(mail):
            return None
        return _recipient(mail.decision.instance, mail.run, mail.operation)

    def _patience_s(self, capabilities: Capabilities) -> float:
        return self._wait_s * (1 if capabilities.is_controlled else _WAITS_IF_ONLY_WAY)

    def _note_call(self, instance: str, hook: Hook, possible: list[HookOperation]) -> None:
        now, longest_s = self._clock(), self._wait_s * _WAITS_IF_ONLY_WAY
        with self._lock:
            self._called_at = {
                name: recent
                for name, calls in self._called_at.items()
                if (recent := {key: at for key, at in calls.items() if now - at < longest_s})
            }
            calls = self._called_at.setdefault(instance, {})
            if hook.is_prompt:
                self._prompted_at = self._with_now(self._prompted_at, hook.run)
            elif hook.is_end_of_turn:  # no hook will call until someone starts another turn
                for operation in HookOperation:
                    calls.pop((hook.run, operation), None)
            elif hook.is_about_call:  # so it will call again
                calls.update({(hook.run, operation): now for operation in possible})

    def _with_now(self, times: dict[str, float], run: str) -> dict[str, float]:
        """Sets the run's time, and drops those that are too old to matter."""
        now = self._clock()
        return {key: at for key, at in times.items() if now - at < _TOLD_FOR_S} | {run: now}


def _recipient(instance: str, run: str, operation: HookOperation) -> str:
    return repr((instance, run, operation.name))
