"""Wires the supervisor agent into the daemon."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from fleetward.daemon.intake import Intake
from fleetward.daemon.sources import Sources
from fleetward_collector.own_records import own_event
from fleetward_core.events import EventKind, Origin
from fleetward_core.home import Home
from fleetward_core.records import Batch
from fleetward_core.settings.agent import AgentSettings
from fleetward_core.vocabulary import SUPERVISOR_AGENT, Activity
from fleetward_store.work_logs import spent_since
from fleetward_supervisor.agent.launcher import PaneAgentLauncher
from fleetward_supervisor.agent.manager import AgentManager
from fleetward_supervisor.notifications.notices import Notice


def open_agent(
    stack: ExitStack,
    home: Home,
    settings: AgentSettings,
    port: int,
    *,
    intake: Intake,
    sources: Sources,
    notify: Callable[[Notice], None],
    clock: Callable[[], float],
) -> AgentManager | None:
    if not (settings.command and sources.tmux and sources.watcher):
        return None

    def note_stop() -> None:
        ended = own_event(
            EventKind.ACTIVITY, SUPERVISOR_AGENT, clock(), name=Activity.EXITED, ok=True
        )
        intake.writer.write(Batch(events=[replace(ended, origin=Origin.PANE)]))

    launcher = PaneAgentLauncher(sources.tmux, sources.watcher, home, port, settings, note_stop)
    stack.callback(launcher.stop)  # without the daemon, nothing would enforce its limits
    spent = partial(spent_since, intake.database, SUPERVISOR_AGENT)
    return AgentManager(settings, launcher, spent_since=spent, notify=notify, clock=clock)
