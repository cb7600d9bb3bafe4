"""Plugs the task board into the supervisor, as a source of findings, a policy and an actuator."""

from collections.abc import Sequence

import polars as pl

from fleetward_core.errors import FleetwardError
from fleetward_core.incident_kinds import REPLACE, TASK_KINDS
from fleetward_core.incidents import Assessment, Incident
from fleetward_core.vocabulary import Action, DecisionStatus, IncidentKind
from fleetward_supervisor.loop import Supervisor
from fleetward_supervisor.plugins import Plugin, PluginContext, SourceFindings
from fleetward_supervisor.policy.requests import ActionRequest
from fleetward_taskboard.live.actuator import BoardActuator, replacement_for
from fleetward_taskboard.live.board import LiveBoard
from fleetward_taskboard.live.policy import BoardPolicy

_FEATURES = "^(instance|role|waits_on|beat_s|beat_awaited_since)$"


def board_plugin(board: LiveBoard, context: PluginContext) -> Plugin:
    return Plugin(
        ladders={*TASK_KINDS, REPLACE},
        source=BoardSource(board, context),
        policy=BoardPolicy(board, context.ledger, context.pacing),
        actuator=BoardActuator(board, context.ledger),
    )


def replace_agent(board: LiveBoard, supervisor: Supervisor, name: str) -> str:
    """Orders an agent stopped and its task given to a new one. Returns what was done."""
    replacement_for(board, name)  # a mistaken command is an error, and is not recorded
    request = ActionRequest(Action.TERMINATE, name, "a new agent is to replace it", by="a person")
    decision = supervisor.order(request, REPLACE)
    if decision.acted_at is None:
        raise FleetwardError(f"{name} was not stopped: {decision.result}")
    if decision.status != DecisionStatus.CONFIRMED:
        raise FleetwardError(decision.result or f"fleetward stopped while replacing {name}")
    return decision.result or ""


class BoardSource:
    """Gives the board what it needs from the supervisor at each tick, and returns its findings."""

    def __init__(self, board: LiveBoard, context: PluginContext) -> None:
        self._board = board
        self._ledger = context.ledger
        self._overrides = context.overrides

    def find(
        self, assessments: Sequence[Assessment], features: pl.DataFrame, was_blind: bool
    ) -> SourceFindings:
        if not self._board.task_store.is_in_use:
            return SourceFindings()
        rows = features.select(_FEATURES).rows_by_key("instance", named=True, unique=True)
        incidents = [each for each in self._ledger.open_incidents() if each.kind in TASK_KINDS]
        sidelined = {each.instance for each in incidents if self._is_sidelined(each)}
        return self._board.assess(
            assessments, rows, self._overrides, incidents, sidelined, was_blind
        )

    def _is_sidelined(self, incident: Incident) -> bool:
        """Whether it is about a ready task that is left to a person, so others are given first."""
        last = self._ledger.last_decision(incident)
        is_left = last is not None and last.status in (DecisionStatus.REJECTED, DecisionStatus.SENT)
        return incident.kind == IncidentKind.TASK_UNASSIGNED and (incident.is_taken_over or is_left)
