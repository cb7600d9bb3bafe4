"""Opens the sources that the daemon polls: tmux panes, transcripts, hooks and integrations."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from fleetward.daemon.background import PeriodicTask
from fleetward.integrations import FOREIGN_SESSIONS, INTEGRATIONS
from fleetward.integrations.base import IntegrationContext, PolledSource
from fleetward_collector.clients import profiles
from fleetward_collector.discovery.sessions import Discovery
from fleetward_collector.hooks import Hook
from fleetward_collector.ingest import Ingest
from fleetward_collector.panes.exporter import PaneExporter
from fleetward_collector.panes.open_instances import OpenInstances
from fleetward_collector.panes.servers import PaneServers
from fleetward_collector.panes.watcher import PaneWatcher
from fleetward_collector.steps import project_of
from fleetward_collector.transcripts.finder import TranscriptFinder
from fleetward_collector.transcripts.follower import TranscriptFollower
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_supervisor.actuators.handlers import CommandTransport
from fleetward_terminal.processes import AgentProcess
from fleetward_terminal.profile import Profile, plain_profile
from fleetward_terminal.tmux import Tmux, running_sockets


@dataclass(frozen=True)
class Sources:
    """The opened sources, with the tasks that poll them and the checks of their health."""

    tmux: Tmux | None  # the chosen server, where we start agents
    watcher: PaneWatcher | None  # of that server
    panes: PaneServers | None  # of every server
    periodic_tasks: list[PeriodicTask]
    follower: TranscriptFollower
    transports: list[CommandTransport]
    ignores_hook: Callable[[Hook], bool]  # of an agent that is in no watched pane
    checks: Sequence[Callable[[], list[str]]] = ()

    @property
    def profiles(self) -> Sequence[Profile]:
        return profiles()

    def agent_environment(self, instance: str) -> dict[str, str] | None:
        """None unless the instance is an agent that `run` started, and is still in its pane."""
        target = self.panes.target(instance) if self.panes else None
        if target is None or target.pane.instance != instance:
            return None
        return target.invocation.environment if target.invocation else {}

    def problems(self) -> list[str]:
        """One sentence for each thing that cannot be seen right now. It never blocks."""
        return [problem for check in self.checks for problem in check()]


def open_sources(
    stack: ExitStack,
    ingest: Ingest,
    home: Home,
    settings: Settings,
    tmux_socket: Path | None,
    clock: Callable[[], float],
) -> Sources:
    panes = _open_panes(ingest, home, settings, tmux_socket) if tmux_socket else None
    tmux, watcher = (panes.chosen.tmux, panes.chosen) if panes else (None, None)
    polled = [PolledSource("pane watcher", panes.poll, panes.problems)] if panes else []
    finder = TranscriptFinder() if settings.sources.transcripts else None
    discovery = None
    if finder and settings.sources.discover:
        ignores = panes.ignores if panes else lambda _: False
        saved = home.folder("watched") / "discovered.json"
        discovery = stack.enter_context(closing(Discovery(settings, ignores, saved, clock())))
    follower = TranscriptFollower(ingest, panes.trackers if panes else list, finder, discovery)
    polled.append(PolledSource("transcript follower", follower.poll, follower.problems))

    context = IntegrationContext(ingest, home, settings, tmux, watcher, clock)
    transports = []
    for integration in INTEGRATIONS:
        parts = integration.connect(context)
        polled += parts.sources
        transports += parts.transports

    def task_for(source: PolledSource) -> PeriodicTask:
        return PeriodicTask(source.name, settings.pane_poll_s, lambda: source.poll(clock()))

    checks = [source.problems for source in polled]
    return Sources(
        tmux,
        watcher,
        panes,
        list(map(task_for, polled)),
        follower,
        transports,
        partial(_ignores_hook, settings, panes),
        checks,
    )


def _ignores_hook(settings: Settings, panes: PaneServers | None, hook: Hook) -> bool:
    """Installed hooks call from everywhere, also for the agents that are to be left alone."""
    name, project = hook.conversation, project_of(hook.payload.get("cwd"))
    if settings.ignores(name) or settings.ignores(f"{hook.client}:{name}/{project}"):
        return True
    with suppress(psutil.Error, ValueError):
        if panes and hook.group:
            leader = psutil.Process(hook.group)
            return panes.ignores(AgentProcess(leader, plain_profile(hook.client)))
    return False


def _open_panes(ingest: Ingest, home: Home, settings: Settings, chosen: Path) -> PaneServers:
    def open_watcher(socket: Path, is_taken: Callable[[str], bool]) -> PaneWatcher:
        tmux = Tmux(socket, foreign_sessions=FOREIGN_SESSIONS)
        left_open = OpenInstances.of(home, str(socket))
        name = None if socket == chosen else socket.name
        export = PaneExporter(ingest, left_open)
        return PaneWatcher(tmux, settings, export, left_open, name, is_taken)

    finds_more = settings.sources.discover and settings.tmux_socket is None
    return PaneServers(open_watcher, chosen, running_sockets if finds_more else tuple)
