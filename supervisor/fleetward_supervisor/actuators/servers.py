"""Passes a decision to the tmux server that holds its instance, if we may act on that one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from fleetward_collector.panes.servers import PaneServers
from fleetward_collector.panes.watcher import PaneWatcher
from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import DecisionStatus
from fleetward_supervisor.actuators.base import Capabilities, Delivery
from fleetward_supervisor.actuators.panes import PaneActuator


class ServersActuator:
    def __init__(
        self,
        servers: PaneServers,
        actuator_for: Callable[[PaneWatcher], PaneActuator],
        allowed: Sequence[str],
    ) -> None:
        """`allowed` holds patterns of the names of further servers."""
        self._servers, self._actuator_for, self._allowed = servers, actuator_for, allowed

    def capabilities(self, instance: str) -> Capabilities:
        own = self._servers.watcher_of(instance) or self._servers.chosen
        if not self._may_act_on(own):
            return Capabilities(is_only_watched=True)
        found = self._actuator_for(own).capabilities(instance)
        others = (one for one in self._servers.watchers if one is not own and self._may_act_on(one))
        helpers = sum(self._actuator_for(one).helpers_at_work() for one in others)
        return replace(found, helpers_at_work=found.helpers_at_work + helpers)

    def carry_out(self, decision: Decision) -> Delivery:
        watcher = self._servers.watcher_of(decision.instance) or self._servers.chosen
        if not self._may_act_on(watcher):
            return Delivery(DecisionStatus.REFUSED, "its tmux server is only watched")
        return self._actuator_for(watcher).carry_out(decision)

    def _may_act_on(self, watcher: PaneWatcher) -> bool:
        name = watcher.further_server
        return name is None or any(fnmatchcase(name, pattern) for pattern in self._allowed)
