"""Builds the Madrox pollers and command transport that the settings ask for."""

import os
from pathlib import Path

from fleetward.integrations.base import IntegrationContext, IntegrationParts, PolledSource
from fleetward.integrations.madrox.api import MadroxApi
from fleetward.integrations.madrox.log_follower import LogFollower
from fleetward.integrations.madrox.poller import MadroxPoller
from fleetward.integrations.madrox.transport import MadroxTransport, UnconnectedTransport
from fleetward_collector.panes.open_instances import OpenInstances


def connect(context: IntegrationContext) -> IntegrationParts:
    settings, watcher, parts = context.settings, context.watcher, IntegrationParts()
    url, folder = settings.madrox.url, settings.madrox.log_dir
    if url:

        def has_pane(instance: str) -> bool:
            return bool(watcher and watcher.target(instance))

        api, left_open = MadroxApi(str(url)), OpenInstances.of(context.home, str(url))
        poller = MadroxPoller(api, context.ingest, has_pane, settings.ignores, left_open)
        parts.sources.append(PolledSource("Madrox roster", poller.poll, poller.problems))
        parts.transports.append(MadroxTransport(poller, context.tmux, watcher, context.clock()))
        if folder is None and (inherited := os.environ.get("MADROX_LOG_DIR")):
            folder = Path(inherited)
    else:
        parts.transports.append(UnconnectedTransport())
    if folder:
        logs = LogFollower(folder, context.ingest)
        parts.sources.append(PolledSource("Madrox log follower", logs.poll, logs.problems))
    return parts
