"""The description of one integration, and what it exchanges with the daemon when that starts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fleetward_collector.importing.log_format import LogFormat
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_terminal.tmux import ForeignSessions, Tmux

if TYPE_CHECKING:  # slow to load, and only the daemon needs them
    from fleetward_collector.ingest import Ingest
    from fleetward_collector.panes.watcher import PaneWatcher
    from fleetward_supervisor.actuators.handlers import CommandTransport


@dataclass(frozen=True)
class IntegrationContext:
    """The parts of a running daemon that an integration may use."""

    ingest: "Ingest"
    home: Home
    settings: Settings
    tmux: Tmux | None
    watcher: "PaneWatcher | None"
    clock: Callable[[], float]


@dataclass(frozen=True)
class PolledSource:
    """A source that the daemon polls every `pane_poll_s`, on a thread of its own."""

    name: str
    poll: Callable[[float], None]  # given the time
    problems: Callable[[], list[str]]  # one sentence for each thing that it cannot read


@dataclass(frozen=True)
class IntegrationParts:
    """What an integration adds to a running daemon."""

    sources: list[PolledSource] = field(default_factory=list)
    transports: "list[CommandTransport]" = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Integration:
    """Everything that is particular to one orchestrator."""

    connect: Callable[[IntegrationContext], IntegrationParts]  # called by every daemon, at start
    log_format: LogFormat | None = None
    sessions: ForeignSessions | None = None
