"""The actuator that sends a decision to a handler as a command, or else to the agent's pane."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from fleetward_core.commands import LONGEST_RESULT, Command, CommandKind
from fleetward_core.incidents import Decision
from fleetward_core.redaction import redacted
from fleetward_core.text import inert
from fleetward_core.vocabulary import SUPERVISOR_AGENT, Action, DecisionStatus, IncidentKind
from fleetward_supervisor.actuators.base import Capabilities, Delivery, InstanceActuator
from fleetward_supervisor.policy.messages import helper_brief

HELPER_PREFIX = "helper-"

# The daemon is stopping. The intent stays as it is, and is sent again if it is soon back.
LEFT_OPEN = Delivery(DecisionStatus.ACTING, "fleetward stopped before the answer came")


class CommandTransport(Protocol):
    """Carries commands to the SDK's handlers, the webhook or an orchestrator's API."""

    def kinds(self, instance: str) -> frozenset[CommandKind]:
        """Returns the commands that it accepts for the instance now."""

    def owns_process(self, instance: str) -> bool:
        """Whether its orchestrator started the process, so no pane may restart or copy it."""

    def deliver(self, command: Command) -> Delivery: ...


class HandlerActuator:
    def __init__(self, transports: Sequence[CommandTransport], panes: InstanceActuator) -> None:
        """A command goes to the first transport that accepts it."""
        self._transports = transports
        self._panes = panes

    def capabilities(self, instance: str) -> Capabilities:
        capabilities = self._panes.capabilities(instance)
        if instance == SUPERVISOR_AGENT:  # no handler gets it, even with the pattern `*`
            return capabilities
        if any(transport.owns_process(instance) for transport in self._transports):
            # Its orchestrator would lose track of a process that we started.
            capabilities = replace(capabilities, can_resume=False, can_be_helped=False)
        kinds = frozenset[CommandKind]().union(
            *(transport.kinds(instance) for transport in self._transports)
        )
        can_spawn = CommandKind.SPAWN in kinds and not instance.startswith(HELPER_PREFIX)
        return replace(
            capabilities,
            commands=kinds,
            can_resume=capabilities.can_resume or CommandKind.RESTART in kinds,
            can_be_helped=capabilities.can_be_helped or can_spawn,
        )

    def carry_out(self, decision: Decision) -> Delivery:
        if decision.command is None:
            return self._panes.carry_out(decision)
        command = _command(decision, CommandKind(decision.command))
        for transport in self._transports:
            if command.kind in transport.kinds(command.instance):
                return transport.deliver(command)
        return Delivery(DecisionStatus.UNCONFIRMED, f"its {command.kind} handler is gone")


def delivery_from_reply(who: str, ok: bool, result: object) -> Delivery:
    """Turns a handler's reply into a result whose text is safe to show."""
    text = redacted(str(result or "")[: 4 * LONGEST_RESULT])  # a notice may quote it
    shown = inert(text)[:LONGEST_RESULT].encode(errors="replace").decode().strip()
    summary = f"{who} {'did it' if ok else 'failed'}" + (f": {shown}" if shown else "")
    return Delivery(DecisionStatus.CONFIRMED if ok else DecisionStatus.UNCONFIRMED, summary)


def _command(decision: Decision, kind: CommandKind) -> Command:
    command = Command(
        # The time keeps the id unique, as a new store numbers its decisions from 1 again.
        id=f"cmd_{decision.id}_{decision.created_at:.0f}",
        kind=kind,
        instance=decision.instance,
        incident=decision.incident_id,
        reason=decision.trigger,
        issued_at=round(decision.acted_at or decision.created_at, 3),
        message=decision.message,
        peer=decision.peer,
        run=decision.parent_run if decision.action == Action.TELL_PARENT else decision.run,
    )
    if kind == CommandKind.SPAWN:
        is_for_failure = decision.ladder == IncidentKind.ERROR_LOOP
        brief = helper_brief(decision.incident_id) if is_for_failure else decision.message
        return replace(
            command, peer=f"{HELPER_PREFIX}{decision.incident_id}-{decision.id}", message=brief
        )
    if kind == CommandKind.REASSIGN:
        return replace(command, count=decision.items, message=None)
    return command
