"""Watches the chosen tmux server, and the user's further ones as they come and go."""

from collections.abc import Callable, Iterable
from pathlib import Path

from fleetward_collector.panes.tracker import PaneTracker
from fleetward_collector.panes.watcher import PaneTarget, PaneWatcher
from fleetward_terminal.branch import branch_of_process
from fleetward_terminal.processes import AgentProcess

# Makes a server's watcher, given its socket and a test for the names that are in use.
OpenWatcher = Callable[[Path, Callable[[str], bool]], PaneWatcher]


class PaneServers:
    """One watcher for each server. An instance's name is unique across them."""

    def __init__(
        self,
        open_watcher: OpenWatcher,
        chosen: Path,
        find_sockets: Callable[[], Iterable[Path]] = tuple,
    ) -> None:
        self._open_watcher, self._find_sockets = open_watcher, find_sockets
        self.chosen = open_watcher(chosen, self._is_taken)
        self._further: dict[Path, PaneWatcher] = {}
        self.watchers = [self.chosen]  # replaced and never changed, as other threads read it

    def poll(self, now: float) -> None:
        own = self.chosen.tmux.socket.resolve()
        sockets = [socket for socket in self._find_sockets() if socket.resolve() != own]
        # A server that has gone is polled until its panes are reported as closed.
        kept = {path: each for path, each in self._further.items() if each.trackers()}
        self._further = kept | {
            path: self._further.get(path) or self._open_watcher(path, self._is_taken)
            for path in sockets
        }
        self.watchers = [self.chosen, *self._further.values()]
        for watcher in self.watchers:
            watcher.poll(now)

    def watcher_of(self, instance: str) -> PaneWatcher | None:
        return next((each for each in self.watchers if each.tracker(instance)), None)

    def target(self, instance: str) -> PaneTarget | None:
        watcher = self.watcher_of(instance)
        return watcher.target(instance) if watcher else None

    def branch(self, instance: str) -> str | None:
        target = self.target(instance)
        return branch_of_process(target.agent.process) if target else None

    def trackers(self) -> list[PaneTracker]:
        return [tracker for watcher in self.watchers for tracker in watcher.trackers()]

    def ignores(self, agent: AgentProcess) -> bool:
        return any(watcher.ignores(agent) for watcher in self.watchers)

    def problems(self) -> list[str]:
        """A further server that cannot be read, as one of another version, is only logged."""
        in_use = (each for each in self.watchers if each is self.chosen or each.trackers())
        return [problem for watcher in in_use for problem in watcher.problems()]

    def _is_taken(self, name: str) -> bool:
        return self.watcher_of(name) is not None
