"""Delivers commands through Madrox's API, adding the screen checks that Madrox lacks."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from fleetward.integrations.madrox.api import MadroxApi
from fleetward.integrations.madrox.names import is_madrox_instance
from fleetward.integrations.madrox.poller import MadroxPoller
from fleetward.integrations.madrox.records import MadroxInstance
from fleetward_collector.envelopes import is_briefing
from fleetward_collector.panes.watcher import PaneTarget, PaneWatcher
from fleetward_collector.transcripts.reader import Row, part
from fleetward_core.commands import Command, CommandKind
from fleetward_core.errors import FleetwardError
from fleetward_core.text import inert
from fleetward_core.vocabulary import AT_REST, MID_TURN, DecisionStatus
from fleetward_supervisor.actuators.base import Delivery
from fleetward_supervisor.actuators.handlers import HELPER_PREFIX
from fleetward_supervisor.actuators.panes import check_at_prompt
from fleetward_terminal.keyboard import PaneInput, UnsafeError, describe, shows_echo
from fleetward_terminal.screen import ScreenReading
from fleetward_terminal.tmux import Tmux

PATIENCE_S = 12

_PAUSE_S = 0.4
_SPAWNED_BY = {"claude": "spawn_claude", "codex": "spawn_codex"}


class UnconnectedTransport:
    """Used when no address is set. Madrox's panes are still found, and still belong to it."""

    def kinds(self, instance: str) -> frozenset[CommandKind]:
        return frozenset()

    def owns_process(self, instance: str) -> bool:
        return is_madrox_instance(instance)

    def deliver(self, command: Command) -> Delivery:
        return Delivery(DecisionStatus.REFUSED, "madrox.url is not set")


class MadroxTransport:
    """Asks Madrox to act on its agents, after checking each agent's screen."""

    def __init__(
        self,
        poller: MadroxPoller,
        tmux: Tmux | None,
        watcher: PaneWatcher | None,
        started_at: float,
    ) -> None:
        self._poller = poller
        self._tmux, self._watcher = tmux, watcher
        self._started_at = started_at

    def kinds(self, instance: str) -> frozenset[CommandKind]:
        living = self._poller.living
        if (agent := living.get(instance)) is None:
            return frozenset()
        # Madrox interrupts with Ctrl-C, and follows that and each message with an Enter that no
        # screen was read for. So a pane that we can reach gets our own keys.
        is_remote = self._target(agent) is None
        offers = {
            CommandKind.MESSAGE: is_remote,
            CommandKind.INTERRUPT: is_remote,
            CommandKind.SPAWN: agent.client in _SPAWNED_BY
            and not (agent.name or "").startswith(HELPER_PREFIX),
            CommandKind.TERMINATE: not _has_children(agent, list(living.values())),
        }
        return frozenset(kind for kind, is_offered in offers.items() if is_offered)

    def owns_process(self, instance: str) -> bool:
        """Madrox would lose track of a process that we started for one of its agents."""
        return is_madrox_instance(instance)

    def deliver(self, command: Command) -> Delivery:
        name = command.instance
        agent, api = self._poller.living.get(name), self._poller.apis.get(name)
        if agent is None or api is None:
            return Delivery(DecisionStatus.REFUSED, "Madrox no longer lists it")
        if command.issued_at < self._started_at:  # Madrox has no command ids, and would repeat it
            return Delivery(DecisionStatus.UNCONFIRMED, "fleetward stopped in the middle of it")
        attempt = _Attempt(agent, api, self._pane_input(agent))
        work = {
            CommandKind.MESSAGE: self._send_message,
            CommandKind.INTERRUPT: self._interrupt,
            CommandKind.SPAWN: self._spawn,
            CommandKind.TERMINATE: self._terminate,
        }[command.kind]
        try:
            status, result = DecisionStatus.CONFIRMED, work(attempt, command)
        except FleetwardError as error:
            status = DecisionStatus.UNCONFIRMED if attempt.has_acted else DecisionStatus.REFUSED
            result = str(error)
        return Delivery(status, result, attempt.first_screen)

    def _send_message(self, attempt: "_Attempt", command: Command) -> str:
        """Madrox presses Enter without looking, so only an agent at its prompt gets a message."""
        if any((m.id, m.state) == (attempt.agent.id, "busy") for m in attempt.api.agents()):
            raise UnsafeError("Madrox has it as busy, and would type the message later, unchecked")
        before, message = self._read_screen(attempt), inert(command.message or "")
        check_at_prompt(before, turn_is_open=False)
        reply = self._use(attempt, "send_to_instance", message=message, wait_for_response=False)
        if part(reply, "response").get("status") == "queued":
            raise UnsafeError("Madrox queued the message, and will type it when the agent is free")

        def is_taken(now: ScreenReading) -> bool:
            is_echoed = shows_echo(now, message) and now.transcript != before.transcript
            is_running = now.activity in MID_TURN and not now.awaits_subagents
            return now.draft is None and (is_running or is_echoed)

        if not is_taken(self._wait_for(attempt, is_taken)):
            raise UnsafeError("Madrox said that it was sent, but the agent was not seen to take it")
        return "it took the message from Madrox"

    def _interrupt(self, attempt: "_Attempt", command: Command) -> str:
        before = self._safe_reading(attempt)
        if before.safe_to_type and command.peer:  # it waits for that peer at its prompt
            return self._send_message(attempt, command)
        if not before.safe_to_interrupt:
            raise UnsafeError(describe(before))
        self._use(attempt, "interrupt_instance")
        after = self._wait_for(attempt, lambda now: now.activity in AT_REST)
        if command.message and _has_resubmitted(before, after):
            return "interrupted, and Madrox's Enter sent its unanswered prompt again"
        if not after.safe_to_type:
            raise UnsafeError(f"Ctrl-C was sent but no message, because {describe(after)}")
        return (
            f"interrupted, and {self._send_message(attempt, command)}"
            if command.message
            else "interrupted"
        )

    def _spawn(self, attempt: "_Attempt", command: Command) -> str:
        agent = attempt.agent
        # Madrox gives each instance a folder of its own.
        place = f" That agent's folder is {agent.folder} ." if agent.folder else ""
        brief = f"{command.message}{place}"
        # Left out, the limits would default to none at all.
        arguments: dict[str, object] = dict(agent.confinement)
        if agent.client == "claude":  # `spawn_codex` takes no role
            arguments["role"] = agent.role
        attempt.has_acted = True
        reply = attempt.api.use(
            _SPAWNED_BY[agent.client or ""],
            name=command.peer,
            model=agent.model,
            parent_instance_id=agent.parent_id or agent.id,
            initial_prompt=brief,
            **arguments,
        )
        for helper in attempt.api.agents():
            if helper.id == reply.get("instance_id") and helper.client == "codex":
                self._see_brief_taken(
                    _Attempt(helper, attempt.api, self._pane_input(helper)), brief
                )
        return f"Madrox started {command.peer}"

    def _see_brief_taken(self, helper: "_Attempt", brief: str) -> None:
        """Madrox types Codex's first prompt, and Codex can take its Enter for part of a paste."""
        draft = self._read_screen(helper).draft
        if draft is None:
            return
        # Madrox's own briefing may be unsent too. Any other text is a person's.
        rest, found, after = "".join(draft.split()).partition("".join(brief.split()))
        is_ours = found and not after and (not rest or is_briefing(draft))
        if helper.pane_input is None or not is_ours:
            raise UnsafeError("Madrox started the helper, but left its brief unsent in its box")
        helper.pane_input.submit(draft)

    def _terminate(self, attempt: "_Attempt", command: Command) -> str:
        agents = attempt.api.agents()
        _check_keeps_files(next((m for m in agents if m.id == attempt.agent.id), None))
        if _has_children(attempt.agent, agents):
            raise UnsafeError("Madrox would end its children with it")
        self._safe_reading(attempt)
        self._use(attempt, "terminate_instance", force=True)  # it refuses a busy one otherwise
        if any(m.id == attempt.agent.id and not m.has_ended for m in attempt.api.agents()):
            raise UnsafeError("Madrox still lists it as running")
        return "Madrox ended it"

    def _use(self, attempt: "_Attempt", tool: str, **arguments: object) -> Row:
        attempt.has_acted = True
        return attempt.api.use(tool, instance_id=attempt.agent.id, **arguments)

    def _safe_reading(self, attempt: "_Attempt") -> ScreenReading:
        reading = self._read_screen(attempt)
        if not (reading.safe_to_type or reading.safe_to_interrupt):
            raise UnsafeError(describe(reading))
        return reading

    def _wait_for(
        self, attempt: "_Attempt", wanted: Callable[[ScreenReading], bool]
    ) -> ScreenReading:
        """Waits until two readings in a row agree, as a client redraws over several frames."""
        deadline, agreed = time.monotonic() + PATIENCE_S, 0
        while True:
            reading = self._read_screen(attempt)
            agreed = agreed + 1 if wanted(reading) else 0
            if agreed == 2 or time.monotonic() > deadline:
                return reading
            time.sleep(_PAUSE_S)

    def _read_screen(self, attempt: "_Attempt") -> ScreenReading:
        """Reads the local pane if there is one, which also checks that the agent has its keys."""
        if attempt.pane_input:
            reading, screen = attempt.pane_input.reading(), attempt.pane_input.first_screen
        else:
            reading, screen = attempt.api.screen(attempt.agent)
        attempt.first_screen = attempt.first_screen or screen
        return reading

    def _target(self, agent: MadroxInstance) -> PaneTarget | None:
        return self._watcher.target(agent.instance) if self._watcher else None

    def _pane_input(self, agent: MadroxInstance) -> PaneInput | None:
        target = self._target(agent)
        return PaneInput(self._tmux, target) if target and self._tmux else None


@dataclass
class _Attempt:
    """The state of one command while it is being delivered."""

    agent: MadroxInstance
    api: MadroxApi
    pane_input: PaneInput | None
    has_acted: bool = False
    first_screen: str | None = None


def _has_resubmitted(before: ScreenReading, after: ScreenReading) -> bool:
    """Whether a new turn runs. A client puts an unanswered prompt back, and the Enter sends it."""
    return after.activity in MID_TURN and after.transcript != before.transcript


def _check_keeps_files(agent: MadroxInstance | None) -> None:
    """Refuses if the agent has a worktree, which Madrox would remove with `--force`."""
    if agent is None:
        raise UnsafeError("Madrox no longer lists it")
    if agent.has_worktree is None:
        raise UnsafeError(
            "Madrox does not say whether it has a git worktree, which would be deleted with it"
        )
    if agent.has_worktree:
        worktree = inert(f"its git worktree {agent.folder or ''}").strip()
        raise UnsafeError(
            f"Madrox would delete {worktree} with any uncommitted work; "
            "save that work, then end the agent in Madrox"
        )


def _has_children(agent: MadroxInstance, agents: list[MadroxInstance]) -> bool:
    """A child that has failed counts, as Madrox would terminate it too and delete its worktree."""
    return any(each.parent_id == agent.id and each.state != "terminated" for each in agents)
