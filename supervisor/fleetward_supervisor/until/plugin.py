"""Plugs `--until` into the supervisor. Its message takes whichever way reaches the agent."""

import re
from contextlib import ExitStack

from fleetward_core.incidents import Decision, Incident
from fleetward_core.redaction import redacted
from fleetward_core.settings import ActSettings
from fleetward_core.vocabulary import UNTIL, Action
from fleetward_supervisor.actuators.base import InstanceActuator
from fleetward_supervisor.plugins import Plugin, PluginContext
from fleetward_supervisor.policy.base import Proposal, Situation
from fleetward_supervisor.policy.ladders import LadderPolicy
from fleetward_supervisor.policy.messages import automatic_message, plain_name_or
from fleetward_supervisor.until.goals import Goal, Goals
from fleetward_supervisor.until.source import UntilSource

_MOST_NAMES = 4


def until_plugin(
    stack: ExitStack,
    goals: Goals,
    limits: ActSettings,
    actuator: InstanceActuator,
    context: PluginContext,
) -> Plugin:
    source = UntilSource(goals, context.ledger, limits.until_timeout_s)
    stack.callback(source.close)
    policy = UntilPolicy(source, context, limits, actuator)
    return Plugin(ladders=[UNTIL], source=source, policy=policy, actuator=actuator)


class UntilPolicy(LadderPolicy):
    """Counts rounds across incidents. Work between two failed checks refills no budget."""

    def __init__(
        self,
        source: UntilSource,
        context: PluginContext,
        limits: ActSettings,
        actuator: InstanceActuator,
    ) -> None:
        super().__init__(limits, context.pacing, actuator)
        self._source = source
        self._ledger = context.ledger

    def propose(self, situation: Situation) -> Proposal | None:
        incident, assessment = situation.incident, situation.assessment
        goal = self._source.goals.get(incident.instance)
        if goal is None or assessment is None:
            return None
        number, most = self._rounds_taken(incident, goal) + 1, self._limits.until_rounds
        if number > most:
            return None
        return Proposal(
            action=Action.INTERVENE,
            instance=incident.instance,
            rationale=f"round {number} of {most} until its check passes",
            message=_message(goal, number, most),
            client=assessment.client,
        )

    def _rounds_taken(self, incident: Incident, goal: Goal) -> int:
        """Since the check last passed, or a person was told and the agent has gone on again."""

        def has_given_up(decision: Decision) -> bool:
            return decision.action == Action.ESCALATE and decision.incident_id != incident.id

        own = [
            decision
            for decision in self._ledger.all_decisions()
            if (decision.instance, decision.ladder) == (incident.instance, UNTIL)
        ]
        passed_at = self._source.passed_at.get(incident.instance, 0)
        since = max(goal.set_at, passed_at, *(d.created_at for d in own if has_given_up(d)))
        return sum((decision.acted_at or 0) > since for decision in own)


def _message(goal: Goal, number: int, most: int) -> str:
    """Names the check's programs and files. Neither its whole text nor its output is quoted."""
    words = re.split(r"[\s;&|()]+", redacted(goal.command))
    names = dict.fromkeys(plain_name_or(word.removeprefix("./"), "") for word in words)
    named = ", ".join(list(filter(None, names))[:_MOST_NAMES])
    return automatic_message(
        f"Your task is not done, because its check still fails{f' ({named})' if named else ''}. "
        "Find out why and carry on until it passes, without weakening the check, or say what "
        f"blocks you. This is reminder {number} of {most}."
    )
