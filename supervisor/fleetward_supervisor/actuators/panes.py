"""The actuator for agents in tmux panes: it types messages, and restarts, stops or copies them."""

import time
from collections.abc import Callable

from fleetward_collector.panes.watcher import PaneTarget, PaneWatcher
from fleetward_core.actions import ACTIONS, Escape, PaneOperation
from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import Action, DecisionStatus, IncidentKind
from fleetward_supervisor.actuators.base import Capabilities, Delivery, helper_name
from fleetward_supervisor.policy.messages import helper_brief
from fleetward_terminal.dialog_keys import CHANGED, choose
from fleetward_terminal.keyboard import Keyboard, PaneInput, UnsafeError, describe
from fleetward_terminal.relaunch import Relauncher
from fleetward_terminal.screen import ScreenReading
from fleetward_terminal.subagent_keys import SubagentKeys
from fleetward_terminal.subagent_list import START_TOLERANCE_S, is_only_one_of_age
from fleetward_terminal.tmux import Tmux

_TYPING_S = 60  # a person's last key keeps us out of their pane for this long
_START_UP_S = 60
_COMPACTION_S = 600
_REACTION_S = 4  # a parent starts a turn this soon after it hears that a sub-agent was stopped
_REPLY_S = 20
_READINGS_AT_REST = 6
_ONLY_MESSAGES = {Action.INTERVENE, Action.TELL_PARENT}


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
        if target is None:
            return Capabilities()
        if target.reading and not target.reading.takes_keys:
            return Capabilities(mode=target.pane.mode)
        pane, invocation = target.pane, target.invocation
        return Capabilities(
            has_pane=True,
            mode=target.pane.mode,
            safe_now=frozenset(_safe_actions(target)),
            person_typing=pane.watched and time.time() - self._tmux.last_key_at(pane) < _TYPING_S,
            can_resume=bool(invocation and invocation.resuming(target.conversation)),
            can_compact=target.agent.profile.compact_command is not None,
            can_be_helped=bool(invocation and invocation.afresh()) and not pane.is_helper,
            helpers_at_work=self.helpers_at_work(),
            conversation=target.conversation,
            has_subagents=bool(
                target.subagents or (target.reading and target.reading.subagent_ages)
            ),
            listed_subagents=frozenset(run for run in target.subagents if _is_listed(target, run)),
        )

    def helpers_at_work(self) -> int:
        return sum(not _is_done(helper) for helper in self._helpers())

    def carry_out(self, decision: Decision) -> Delivery:
        target = self._watcher.target(decision.instance)
        if target is None:
            return Delivery(DecisionStatus.REFUSED, "its pane is gone")
        operation = ACTIONS[decision.action].pane
        if operation is None:
            return Delivery(DecisionStatus.REFUSED, f"{decision.action} cannot be done in a pane")
        operations: dict[PaneOperation, Callable[[PaneInput, PaneTarget, Decision], str]] = {
            PaneOperation.SEND_MESSAGE: self._answer if decision.question else _send,
            PaneOperation.CHOOSE: self._answer,
            PaneOperation.COMPACT: _compact,
            PaneOperation.RESTART: self._restart,
            PaneOperation.TERMINATE: self._terminate,
            PaneOperation.SPAWN_HELPER: self._spawn_helper,
            PaneOperation.STOP_SUBAGENT: self._stop_subagent,
        }
        work = operations[operation]
        return Delivery(
            *self._keyboard.with_pane(target, lambda visit: work(visit, target, decision))
        )

    def _answer(self, visit: PaneInput, target: PaneTarget, decision: Decision) -> str:
        question = target.question
        if question is None or question.id != decision.question:
            raise UnsafeError(CHANGED)
        try:
            if decision.choice:
                return choose(visit, question.reading, decision.choice - 1)
            if visit.reading().asks != question.reading.asks:
                raise UnsafeError(CHANGED)
            return _send(visit, target, decision)
        finally:
            if visit.has_acted:
                self._watcher.retire_question(decision.instance)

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

    def _stop_subagent(self, visit: PaneInput, target: PaneTarget, decision: Decision) -> str:
        if decision.parent_run is None:
            return _stop_spending(visit)
        if decision.run is None or not _is_listed(target, decision.run):
            raise UnsafeError("the sub-agent cannot be told from the others on the screen")
        SubagentKeys(visit).stop_one(target.subagents[decision.run])
        # The client tells the parent that a person stopped it, so the parent may wait for one.
        if decision.message and visit.settles(
            lambda now: now.takes_message, _REPLY_S, _READINGS_AT_REST
        ):
            latest = self._watcher.target(decision.instance)
            if latest and not latest.turn_is_open:
                visit.tell(decision.message)
                return "stopped from the client's list, and its parent was told why"
        return "stopped from the client's list"

    def _greet(self, pane_id: str, message: str) -> None:
        pane, agent = self._relauncher.wait_for_agent(pane_id, _START_UP_S)
        PaneInput(self._tmux, PaneTarget(pane, agent)).greet(message, _START_UP_S)

    def _helpers(self) -> list[PaneTarget]:
        names = [tracker.instance for tracker in self._watcher.trackers() if tracker.pane.is_helper]
        return [target for name in names if (target := self._watcher.target(name))]


def check_at_prompt(reading: ScreenReading, turn_is_open: bool) -> None:
    """Raises UnsafeError unless the screen and the transcript agree that no turn is running."""
    if not reading.takes_message:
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


def _compact(visit: PaneInput, target: PaneTarget, decision: Decision) -> str:
    check_at_prompt(visit.reading(), target.turn_is_open)
    visit.compact(_COMPACTION_S)
    visit.tell(decision.message or "")
    return "compacted, and it took the message"


def _stop_spending(visit: PaneInput) -> str:
    """Escape leaves background sub-agents running, and their end starts a turn of the parent."""
    done = f"stopped {SubagentKeys(visit).stop_all()} of its sub-agents, which left none running"
    if visit.settles(lambda now: now.safe_to_interrupt, _REACTION_S, 2):
        visit.interrupt(None)
        return f"{done}, and interrupted it"
    return done


def _is_listed(target: PaneTarget, run: str) -> bool:
    """Whether one row on the screen is as old as the sub-agent, and no sibling nearly is."""
    started_at = target.subagents.get(run)
    if started_at is None or target.reading is None:
        return False
    alike = (
        at for at in target.subagents.values() if abs(at - started_at) <= 2 * START_TOLERANCE_S
    )
    ages, age_s = target.reading.subagent_ages, target.drawn_at - started_at
    return len(list(alike)) == 1 and is_only_one_of_age(ages, age_s)


def _is_at_prompt(target: PaneTarget) -> bool:
    return bool(target.reading and target.reading.safe_to_type and not target.turn_is_open)


def _safe_actions(target: PaneTarget) -> set[Action]:
    pane, reading = target.pane, target.reading
    if pane.input_off or (pane.in_copy_mode and pane.watched):
        return set()
    specs = {action: spec for action, spec in ACTIONS.items() if spec.pane}.items()
    if not target.agent.is_alive():
        return {action for action, spec in specs if spec.pane == PaneOperation.RESTART}
    if reading and reading.dialog:
        return {Action.ANSWER}
    safe = set[Action]()
    if reading and reading.safe_to_interrupt:
        # These press Escape first, or type nothing into the running turn.
        safe = {action for action, spec in specs if spec.escape != Escape.NEVER or spec.is_drastic}
    elif _is_at_prompt(target):
        safe = {action for action, spec in specs if spec.escape != Escape.ALWAYS}
    elif reading and reading.takes_message and not target.turn_is_open:
        safe = _ONLY_MESSAGES  # it waits for its sub-agents, so it is not free for other work
    safe = safe - {Action.ANSWER, Action.STOP_SUBAGENT}
    return safe | {Action.STOP_SUBAGENT} if reading and reading.can_stop_subagents else safe


def _is_done(helper: PaneTarget) -> bool:
    """Whether it has exited or is at its prompt. A new helper is at its prompt until briefed."""
    if not helper.agent.is_alive():
        return True
    is_new = time.time() - helper.agent.process.create_time() < _START_UP_S
    return not is_new and _is_at_prompt(helper)
