"""Polls Madrox's API for its instances, and for the screens of those with no local pane."""

import logging
from collections.abc import Callable, Sequence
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
        servers: Callable[[], Sequence[MadroxApi]],
        ingest: Ingest,
        has_pane: Callable[[str], bool],
        is_ignored: Callable[[str], bool],
        open_instances: OpenInstances | None = None,
    ) -> None:
        self._servers = servers
        self.apis: dict[str, MadroxApi] = {}  # by instance name: the server that lists it
        # By instance name. Empty while Madrox does not answer.
        self.living: dict[str, MadroxInstance] = {}
        self._open_instances = open_instances or OpenInstances()
        self._ingest, self._export = ingest, PaneExporter(ingest, self._open_instances)
        self._has_pane, self._is_ignored = has_pane, is_ignored
        self._recorded: dict[str, tuple[MadroxInstance, float]] = {}
        self._screens: dict[str, RemoteScreen] = {}
        self._with_local_pane: set[str] = set()  # the pane watcher reports these until they end
        self._api_problems: list[str] = []
        self._screen_problems: list[str] = []

    def problems(self) -> list[str]:
        """One sentence for each thing that Madrox did not serve at the last poll."""
        return [*self._api_problems, *self._screen_problems]

    def poll(self, now: float) -> None:
        listed = self._list()
        self.living = {name: agent for name, agent in listed.items() if not agent.has_ended}
        awake = {
            name: agent
            for name, agent in listed.items()
            if agent.is_awake and not self._is_ignored(name)
        }
        self._record_instances(awake, now)
        # With no reports, the activities of a silent server's agents soon count as unknown.
        unheard = self.apis.keys() - listed.keys()
        self._with_local_pane = {
            name
            for name in awake.keys() | unheard
            if name in self._with_local_pane or self._has_pane(name)
        }
        reports: list[PaneReport | None] = [
            self._screens.pop(name).ending(listed[name].state if name in listed else None, now)
            for name in self._screens.keys() - awake.keys() - unheard
        ]
        if not self._api_problems:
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

    def _list(self) -> dict[str, MadroxInstance]:
        listed: dict[str, MadroxInstance] = {}
        apis: dict[str, MadroxApi] = {}
        problems = []
        for api in self._servers():
            try:
                agents = api.agents()
            except MadroxError as error:
                if not self._api_problems:
                    log.warning("%s; it will be tried again", error)
                problems.append(inert(f"Madrox's agents cannot be seen: {error}"))
                apis |= {name: api for name, known in self.apis.items() if known is api}
                continue
            # A server adopts the agents of those before it, and does not hear when they end.
            for agent in agents:
                if agent.instance not in listed or not agent.is_awake:
                    listed[agent.instance], apis[agent.instance] = agent, api
        self.apis, self._api_problems = apis, problems
        return listed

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
            return self.apis[agent.instance].screen(agent)[0]
        except MadroxError as error:
            if agent.state != "initializing":  # it has no pane yet
                problems.append(inert(f"the screen of {agent.instance} cannot be read: {error}"))
            return ScreenReading(agent.client, Activity.UNKNOWN)
