"""How another package adds findings, a policy and an actuator to the supervisor."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import polars as pl

from fleetward_core.incidents import Assessment, Finding, SubjectAssessment
from fleetward_core.vocabulary import IncidentKind
from fleetward_supervisor.actuators.base import Actuator
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.overrides import Overrides
from fleetward_supervisor.policy.base import Policy
from fleetward_supervisor.policy.pacing import Pacing


@dataclass(frozen=True)
class SourceFindings:
    """What a source has found at one tick."""

    of_instances: Mapping[str, Sequence[Finding]] = field(default_factory=dict)
    subjects: Sequence[SubjectAssessment] = ()  # the incidents of one left out are abandoned
    # By instance: a kind for which only this source's findings count, and no detector's.
    overruled: Mapping[str, IncidentKind] = field(default_factory=dict)


class FindingSource(Protocol):
    def find(
        self, assessments: Sequence[Assessment], features: pl.DataFrame, was_blind: bool
    ) -> SourceFindings:
        """Is called once in each tick, after the detectors."""


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """The policy and the actuator get every decision on one of `ladders`."""

    ladders: Collection[str]
    policy: Policy
    actuator: Actuator
    source: FindingSource | None = None


@dataclass(frozen=True)
class PluginContext:
    """The supervisor's state, for a plug-in to read."""

    ledger: Ledger
    overrides: Overrides
    pacing: Pacing


PluginFactory = Callable[[PluginContext], Plugin]


class Plugins:
    """Finds the plug-in for a ladder. Of two that claim one ladder, the later gets it."""

    def __init__(self, plugins: Sequence[Plugin]) -> None:
        self._by_ladder = {ladder: plugin for plugin in plugins for ladder in plugin.ladders}
        self.sources = [plugin.source for plugin in plugins if plugin.source]

    def policy(self, ladder: str) -> Policy:
        return self._by_ladder[ladder].policy

    def actuator(self, ladder: str) -> Actuator:
        return self._by_ladder[ladder].actuator
