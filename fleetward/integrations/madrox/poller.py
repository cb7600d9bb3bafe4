"""Polls Madrox's API for its instances, and for the screens of those with no local pane."""

import logging
from collections.abc import Callable
from dataclasses import replace

from fleetward.integrations.madrox.api import MadroxApi, MadroxError
from fleetward.integrations.madrox.records import MadroxInstance
from fleetward.integrations.madrox.screens import RemoteScreen
from fleetward_collector.ingest import Ingest
from fleetward_collector.panes.exporter import PaneExporter
from fleetward_collector.panes.open_instances import OpenInstances
from fleetward_collector.panes.tracker import PaneReport
from fleetward_core.events import Origin
from fleetward_core.records import Batch
from fleetward_core.text import inert
from fleetward_core.vocabulary import Activity
from fleetward_terminal.screen import ScreenReading

_RECORD_AGAIN_S = 300

log = logging.getLogger(__name__)


class MadroxPoller:
    """Keeps the list of Madrox's living instances, and reports their activity."""

    def __init__(
        self,
        api: MadroxApi,
        ingest: Ingest,
        has_pane: Callable[[str], bool],
        is_ignored: Callable[[str], bool],
        open_instances: OpenInstances | None = None,
    ) -> None:
        self.api = api
        # By instance name. Empty while Madrox does not answer.
        self.living: dict[str, MadroxInstance] = {}
        self._open_instances = open_instances or OpenInstances()
        self._ingest, self._export = ingest, PaneExporter(ingest, self._open_instances)
        self._has_pane, self._is_ignored = has_pane, is_ignored
        self._recorded: dict[str, tuple[MadroxInstance, float]] = {}
        self._screens: dict[str, RemoteScreen] = {}
        self._with_local_pane: set[str] = set()  # the pane watcher reports these until they end
        self._api_problem: str | None = None
        self._screen_problems: list[str] = []

    def problems(self) -> list[str]:
        """One sentence for each thing that Madrox did not serve at the last poll."""
        return [self._api_problem] if self._api_problem else self._screen_problems

    def poll(self, now: float) -> None:
        try:
            listed = {agent.instance: agent for agent in self.api.agents()}
        except MadroxError as error:
            if self._api_problem is None:
                log.warning("%s; it will be tried again", error)
            self.living, self._api_problem = {}, inert(f"Madrox's agents cannot be seen: {error}")
            self._export([])  # retries any reports left by a failed export
            return  # with no reports, their activities soon count as unknown
        self._api_problem = None
        self.living = {name: agent for name, agent in listed.items() if not agent.has_ended}
        awake = {
            name: agent
            for name, agent in self.living.items()
            if agent.state != "suspended" and not self._is_ignored(name)
        }
        self._record_instances(awake, now)
        self._with_local_pane = {
            name for name in awake if name in self._with_local_pane or self._has_pane(name)
        }
        reports: list[PaneReport | None] = [
            self._screens.pop(name).ending(listed[name].state if name in listed else None, now)
            for name in self._screens.keys() - awake.keys()
        ]
        reports += self._open_instances.end_missing(awake, now)
        problems: list[str] = []
        for name, agent in awake.items():
            if name in self._with_local_pane:
                self._screens.pop(name, None)
            else:
                screen = self._screens.setdefault(name, RemoteScreen(agent))
                reports.append(screen.report(self._reading(agent, problems), now))
        self._screen_problems = problems
        self._export([report for report in reports if report])

    def _record_instances(self, awake: dict[str, MadroxInstance], now: float) -> None:
        recorded, records = {}, []
        for name, agent in awake.items():
            stateless = replace(agent, state=None)
            before, at = self._recorded.get(name, (None, 0.0))
            if stateless != before or now - at >= _RECORD_AGAIN_S:
                records.append(agent.record(at := now))
            recorded[name] = stateless, at
        if records:  # observed from outside, like a pane, and not sent by the agent
            self._ingest.submit(Batch(logs=records), Origin.PANE).result()
        self._recorded = recorded

    def _reading(self, agent: MadroxInstance, problems: list[str]) -> ScreenReading:
        try:
            return self.api.screen(agent)[0]
        except MadroxError as error:
            if agent.state != "initializing":  # it has no pane yet
                problems.append(inert(f"the screen of {agent.instance} cannot be read: {error}"))
            return ScreenReading(agent.client, Activity.UNKNOWN)
