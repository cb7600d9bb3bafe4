"""Stops an agent's processes, and starts a replacement or a helper, never through a shell."""

import secrets
import time
from collections.abc import Sequence

import psutil

from fleetward_core.binding import Binder
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.vocabulary import Mode
from fleetward_terminal.invocation import Invocation
from fleetward_terminal.launch import entry_command, open_session, pane_options, with_identity
from fleetward_terminal.processes import AgentProcess, ProcessTable
from fleetward_terminal.profile import Profile
from fleetward_terminal.tmux import INSTANCE_OPTION, Pane, Tmux

_GRACE_S = 5


def stop(agent: AgentProcess) -> None:
    """Ends the agent and its descendants with SIGTERM, and then with SIGKILL.

    A descendant that we may not signal, such as one under `sudo`, is left running.
    """
    if not agent.is_alive():
        return
    tree = [agent.process, *agent.process.children(recursive=True)]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in list(tree):
            try:
                end(process)
            except (psutil.NoSuchProcess, psutil.AccessDenied) as error:
                if process is agent.process and isinstance(error, psutil.AccessDenied):
                    raise FleetwardError(f"its process {process.pid} is another user's") from None
                tree.remove(process)
        deadline = time.monotonic() + _GRACE_S
        while tree and time.monotonic() < deadline:
            time.sleep(0.1)
            tree = [process for process in tree if AgentProcess(process, agent.profile).is_alive()]
    if tree:
        raise FleetwardError(f"its process {tree[0].pid} would not end")


class Relauncher:
    """Restarts agents and starts helpers on one tmux server."""

    def __init__(self, tmux: Tmux, home: Home, profiles: Sequence[Profile]) -> None:
        self.profiles = profiles
        self._tmux = tmux
        self._home = home

    def stop_in(self, pane: Pane, agent: AgentProcess) -> None:
        """Stops the agent and keeps its pane, which would close with its first process."""
        self._tmux.run(["set-option", "-p", "-t", pane.id, "remain-on-exit", "on"])
        stop(agent)
        if not self._has_ended(pane):  # the user's shell is still running there
            self._tmux.run(["set-option", "-p", "-u", "-t", pane.id, "remain-on-exit"])

    def start_in_place_of(self, old: Pane, instance: str, invocation: Invocation) -> str:
        """Starts an agent in the old pane if that is dead, else in a new window. Returns the id."""
        plan = (invocation.command, invocation.folder, invocation.environment)
        with entry_command(self._home, *plan) as entry:
            if self._tmux.look(old.id)[0].dead:
                self._tmux.run(["respawn-pane", "-t", old.id, "--", *entry])
                return old.id
            # One chain, so that the watcher never sees the new pane without its name.
            name = f"resumed-{secrets.token_hex(2)}"
            window = ["new-window", "-d", "-P", "-F", "#{pane_id}", "-t", f"={old.session}:"]
            return self._tmux.run(
                [*window, "-n", name, "--", *entry],
                *pane_options(f"={old.session}:={name}", instance, old.mode, old.is_helper),
                ["set-option", "-p", "-u", "-t", old.id, INSTANCE_OPTION],
            ).strip()

    def start_helper(self, name: str, invocation: Invocation, mode: Mode | None) -> str:
        environment = with_identity(invocation.environment, name, Binder(self._home.token()))
        with entry_command(self._home, invocation.command, invocation.folder, environment) as entry:
            return open_session(self._tmux, name, mode, entry, is_helper=True)

    def wait_for_agent(self, pane_id: str, limit_s: float) -> tuple[Pane, AgentProcess]:
        deadline = time.monotonic() + limit_s
        while time.monotonic() < deadline:
            pane, _ = self._tmux.look(pane_id)
            if pane.dead:
                raise FleetwardError("it was started, and ended at once")
            if agent := ProcessTable().find_agent(pane.pid, self.profiles):
                return pane, agent
            time.sleep(0.3)
        raise FleetwardError("it was started, but no agent appeared in its pane")

    def _has_ended(self, pane: Pane) -> bool:
        """Waits briefly for the pane to die, as a wrapper and tmux notice an exit late."""
        for _ in range(10):
            if self._tmux.look(pane.id)[0].dead:
                return True
            time.sleep(0.2)
        return False
