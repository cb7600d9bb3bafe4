"""The actuator for agents in tmux panes: it types messages, and restarts, stops or copies them."""

import time
from collections.abc import Callable

from fleetward_collector.panes.watcher import PaneTarget, PaneWatcher
from fleetward_core.actions import ACTIONS, Escape, PaneOperation
from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import Action, DecisionStatus, IncidentKind
from fleetward_supervisor.actuators.base import Capabilities, Delivery, helper_name
from fleetward_supervisor.policy.messages import helper_brief
from fleetward_terminal.keyboard import Keyboard, PaneInput, UnsafeError, describe
from fleetward_terminal.relaunch import Relauncher
from fleetward_terminal.screen import ScreenReading
from fleetward_terminal.tmux import Tmux

_TYPING_S = 60  # a person's last key keeps us out of their pane for this long
_START_UP_S = 60


class PaneActuator:
    def __init__(
        self, tmux: Tmux, watcher: PaneWatcher, relauncher: Relauncher, helpers: int
    ) -> None:
        self._tmux = tmux
        self._watcher = watcher
        self._relauncher = relauncher
        self._keyboard = Keyboard(tmux)
        self._most_helpers = helpers

    def capabilities(self, instance: str) -> Capabilities:
        target = self._watcher.target(instance)
        if target is None or (target.reading and not target.reading.takes_keys):
            return Capabilities()
        pane, invocation = target.pane, target.invocation
        return Capabilities(
            has_pane=True,
            mode=target.pane.mode,
            safe_now=frozenset(_safe_actions(target)),
            person_typing=pane.watched and time.time() - self._tmux.last_key_at(pane) < _TYPING_S,
            can_resume=bool(invocation and invocation.resuming(target.conversation)),
            can_be_helped=bool(invocation and invocation.afresh()) and not pane.is_helper,
            helpers_at_work=sum(not _is_done(helper) for helper in self._helpers()),
        )

    def carry_out(self, decision: Decision) -> Delivery:
        target = self._watcher.target(decision.instance)
        if target is None:
            return Delivery(DecisionStatus.REFUSED, "its pane is gone")
        operation = ACTIONS[decision.action].pane
        if operation is None:
            return Delivery(DecisionStatus.REFUSED, f"{decision.action} cannot be done in a pane")
        operations: dict[PaneOperation, Callable[[PaneInput, PaneTarget, Decision], str]] = {
            PaneOperation.SEND_MESSAGE: _send,
            PaneOperation.RESTART: self._restart,
            PaneOperation.TERMINATE: self._terminate,
            PaneOperation.SPAWN_HELPER: self._spawn_helper,
        }
        work = operations[operation]
        return Delivery(
            *self._keyboard.with_pane(target, lambda visit: work(visit, target, decision))
        )

    def _restart(self, visit: PaneInput, target: PaneTarget, decision: Decision) -> str:
        invocation = target.invocation and target.invocation.resuming(target.conversation)
        if invocation is None:
            raise UnsafeError("its conversation is no longer known")
        pane = visit.clear_to_stop(self._relauncher.profiles)
        self._relauncher.stop_in(pane, target.agent)
        pane_id = self._relauncher.start_in_place_of(pane, decision.instance, invocation)
        self._greet(pane_id, decision.message or "")
        return "restarted in the same conversation, and it took the message"

    def _terminate(self, visit: PaneInput, target: PaneTarget, decision: Decision) -> str:
        pane = visit.clear_to_stop(self._relauncher.profiles)
        self._watcher.dismiss(decision.instance)
        self._relauncher.stop_in(pane, target.agent)
        return "its processes were stopped, and its pane and files left as they are"

    def _spawn_helper(self, visit: PaneInput, target: PaneTarget, decision: Decision) -> str:
        invocation = target.invocation and target.invocation.afresh()
        if invocation is None:
            raise UnsafeError("its command line is no longer known")
        is_asked_for = decision.ladder == IncidentKind.REQUEST  # then the message is the helper's
        if not is_asked_for:
            _send(visit, target, decision)
        helpers = self._helpers()
        surplus = max(len(helpers) + 1 - self._most_helpers, 0)
        for done in list(filter(_is_done, helpers))[:surplus]:
            if not done.pane.watched:
                self._tmux.run(["kill-pane", "-t", done.pane.id])
        name = helper_name(decision)
        pane_id = self._relauncher.start_helper(name, invocation, target.pane.mode)
        visit.has_acted = True
        if is_asked_for:
            self._greet(pane_id, decision.message or "")
            return f"{name} was started, and took its task"
        self._greet(pane_id, helper_brief(decision.incident_id))
        return f"{name} was started and briefed, and the agent was told"

    def _greet(self, pane_id: str, message: str) -> None:
        pane, agent = self._relauncher.wait_for_agent(pane_id, _START_UP_S)
        PaneInput(self._tmux, PaneTarget(pane, agent)).greet(message, _START_UP_S)

    def _helpers(self) -> list[PaneTarget]:
        names = [tracker.instance for tracker in self._watcher.trackers() if tracker.pane.is_helper]
        return [target for name in names if (target := self._watcher.target(name))]


def check_at_prompt(reading: ScreenReading, turn_is_open: bool) -> None:
    """Raises UnsafeError unless the screen and the transcript agree that no turn is running."""
    if not reading.safe_to_type:
        raise UnsafeError(describe(reading))
    if turn_is_open:
        raise UnsafeError("its screen shows a prompt, but its transcript shows a running turn")


def _send(visit: PaneInput, target: PaneTarget, decision: Decision) -> str:
    escape = ACTIONS[decision.action].escape
    if escape == Escape.ALWAYS:
        return visit.interrupt(decision.message)
    if not decision.message:
        raise UnsafeError("there is no message to send")
    reading = visit.reading()
    if escape == Escape.IF_WORKING and not reading.safe_to_type:
        return visit.interrupt(decision.message)
    check_at_prompt(reading, target.turn_is_open)
    return visit.tell(decision.message)


def _is_at_prompt(target: PaneTarget) -> bool:
    return bool(target.reading and target.reading.safe_to_type and not target.turn_is_open)


def _safe_actions(target: PaneTarget) -> set[Action]:
    pane, reading = target.pane, target.reading
    if pane.input_off or (pane.in_copy_mode and pane.watched):
        return set()
    specs = {action: spec for action, spec in ACTIONS.items() if spec.pane}.items()
    if not target.agent.is_alive():
        return {action for action, spec in specs if spec.pane == PaneOperation.RESTART}
    if reading and reading.safe_to_interrupt:
        # These press Escape first, or type nothing into the running turn.
        return {action for action, spec in specs if spec.escape != Escape.NEVER or spec.is_drastic}
    if _is_at_prompt(target):
        return {action for action, spec in specs if spec.escape != Escape.ALWAYS}
    return set()


def _is_done(helper: PaneTarget) -> bool:
    """Whether it has exited or is at its prompt. A new helper is at its prompt until briefed."""
    if not helper.agent.is_alive():
        return True
    is_new = time.time() - helper.agent.process.create_time() < _START_UP_S
    return not is_new and _is_at_prompt(helper)
