"""Builds the Madrox pollers and command transport that the settings ask for."""

import os
from collections.abc import Callable
from pathlib import Path

from fleetward.integrations.base import IntegrationContext, IntegrationParts, PolledSource
from fleetward.integrations.madrox.api import MadroxApi
from fleetward.integrations.madrox.log_follower import LogFollower
from fleetward.integrations.madrox.poller import MadroxPoller
from fleetward.integrations.madrox.servers import PluginServers
from fleetward.integrations.madrox.transport import MadroxTransport, UnconnectedTransport
from fleetward_collector.panes.open_instances import OpenInstances


def connect(context: IntegrationContext) -> IntegrationParts:
    settings, watcher, parts = context.settings, context.watcher, IntegrationParts()
    url, folder = settings.madrox.url, settings.madrox.log_dir
    if url and folder is None and (inherited := os.environ.get("MADROX_LOG_DIR")):
        folder = Path(inherited)

    def has_pane(instance: str) -> bool:
        return bool(watcher and watcher.tracker(instance))

    if servers := _servers(str(url) if url else None, folder):
        left_open = OpenInstances.of(context.home, str(url or folder))
        poller = MadroxPoller(servers, context.ingest, has_pane, settings.ignores, left_open)
        parts.sources.append(PolledSource("Madrox roster", poller.poll, poller.problems))
        parts.transports.append(MadroxTransport(poller, context.tmux, watcher, context.clock()))
    else:
        parts.transports.append(UnconnectedTransport())
    if folder:
        logs = LogFollower(folder, context.ingest)
        parts.sources.append(PolledSource("Madrox log follower", logs.poll, logs.problems))
    return parts


def _servers(url: str | None, folder: Path | None) -> Callable[[], list[MadroxApi]] | None:
    if url:
        return [MadroxApi(url)].copy
    return PluginServers(folder) if folder else None
