"""Starts and stops the supervisor agent in its own tmux pane."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from fleetward_collector.clients import profiles
from fleetward_collector.panes.watcher import PaneWatcher
from fleetward_core.home import Home
from fleetward_core.settings.agent import AgentSettings
from fleetward_core.vocabulary import SUPERVISOR_AGENT
from fleetward_supervisor.agent.command import prepare_command
from fleetward_terminal.launch import launch
from fleetward_terminal.processes import AgentProcess
from fleetward_terminal.profile import plain_profile
from fleetward_terminal.relaunch import stop
from fleetward_terminal.tmux import Tmux, TmuxError

log = logging.getLogger(__name__)


class PaneAgentLauncher:
    """Runs the supervisor agent in tmux."""

    def __init__(
        self,
        tmux: Tmux,
        watcher: PaneWatcher,
        home: Home,
        port: int,
        settings: AgentSettings,
        note_stop: Callable[[], None],
    ) -> None:
        """`note_stop` records the agent's exit, which the watcher misses when the daemon stops."""
        self._tmux = tmux
        self._watcher = watcher
        self._home = home
        self._port = port
        self._settings = settings
        self._note_stop = note_stop
        self._folder = home.folder("agent").resolve()

    def start(self) -> None:
        self.stop()  # a killed daemon may have left an agent with old settings
        command = prepare_command(self._home, self._settings, self._folder)
        launch(
            self._tmux,
            self._home,
            self._port,
            command,
            SUPERVISOR_AGENT,
            folder=self._folder,
            profiles=profiles(),
        )
        attach = self._tmux.attach_command(SUPERVISOR_AGENT)
        log.info("%s is started. To see it: %s", SUPERVISOR_AGENT, attach)

    def stop(self) -> None:
        """Stops the agent directly, since its limits apply in every mode and on every screen."""
        for pane in self._tmux.panes():
            if pane.instance == SUPERVISOR_AGENT and not pane.dead:
                with suppress(psutil.Error, TmuxError):
                    process = psutil.Process(pane.pid)
                    # Leave alone the agent of a daemon with another home folder.
                    if Path(process.cwd()).is_relative_to(self._folder):
                        self._watcher.dismiss(SUPERVISOR_AGENT)
                        stop(AgentProcess(process, plain_profile(SUPERVISOR_AGENT)))
                        self._note_stop()
                        self._tmux.run(["kill-pane", "-t", pane.id])

    def is_running(self) -> bool:
        target = self._watcher.target(SUPERVISOR_AGENT)
        return target is not None and target.agent.is_alive()
