"""Polls a tmux server, finds the agents in its panes and reports what they do."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fleetward_collector.terminal.invocation import Invocation
from fleetward_collector.terminal.processes import Agent, ProcessTable
from fleetward_collector.terminal.profile import profiles
from fleetward_collector.terminal.screen import Reading
from fleetward_collector.terminal.tmux import Pane, Tmux, TmuxError
from fleetward_collector.terminal.tracker import Report, Tracker
from fleetward_core.settings import Settings
from fleetward_core.text import inert

# A server that fails to answer for this long is gone, whatever its error says.
_GIVE_UP_S = 300

# Stores reports. May return the conversation that each instance's bound telemetry last named.
Export = Callable[[Sequence[Report]], Mapping[str, str] | None]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    """Where keys for an instance go. Every part of it is checked again before each key."""

    pane: Pane
    agent: Agent
    reading: Reading | None = None  # as at the last poll
    invocation: Invocation | None = None
    conversation: str | None = None  # a UUID, tied to this agent; it is kept after its death


class Watcher:
    def __init__(self, tmux: Tmux, settings: Settings, export: Export) -> None:
        profiles()  # a faulty one of the user's is refused at start
        self._tmux = tmux
        self._settings = settings
        self._export = export
        self._trackers: dict[tuple[str, str], Tracker] = {}  # by server and pane id
        self._missing: set[tuple[str, str]] = set()
        self._answered_at: float | None = None
        self._read_at = 0.0
        self._failing = False

    def target(self, instance: str) -> Target | None:
        tracker = self._tracker(instance)
        if tracker is None or tracker.agent is None:
            return None
        conversation = None if tracker.transcript_is_lost else tracker.best_conversation
        return Target(
            tracker.pane, tracker.agent, tracker.reading, tracker.invocation, conversation
        )

    def dismiss(self, instance: str) -> None:
        """Its exit, which we are about to cause, is no crash."""
        if tracker := self._tracker(instance):
            tracker.is_dismissed = True

    def trackers(self) -> list[Tracker]:
        return list(self._trackers.values())  # a copy, as other threads ask too

    def poll(self, now: float) -> None:
        try:
            panes = self._tmux.panes()
        except TmuxError as error:
            if not self._failing:
                log.warning("cannot read the panes: %s", error)
            self._failing = True
            if now - (self._answered_at or now) < _GIVE_UP_S:
                return  # with no reports, the panes' activities soon count as unknown
            panes = []
        else:
            self._failing = False
        since = self._read_at - 1  # tmux keeps the time of output in whole seconds
        self._answered_at = self._answered_at if self._failing else now

        reports = self._drop_closed(panes, now)
        table = ProcessTable()
        changed = {p.id for p in panes if p.output_at >= since or self._just_died(p)}
        tracked = [
            (pane, tracker)
            for pane in panes
            if (tracker := self._track(pane, table, look_for_agent=pane.id in changed))
        ]
        screens = self._tmux.capture([pane.id for pane, _ in tracked if pane.id in changed])
        for pane, tracker in tracked:
            tracker.observe(pane, screens.get(pane.id), table, now)
            reports.append(tracker.report(now))
        # Only now, or a capture that failed would hide a pane that prints no more.
        self._read_at = self._read_at if self._failing else now
        told = self._export([report for report in reports if report]) or {}
        for _, tracker in tracked:
            tracker.told_conversation = told.get(tracker.instance, tracker.told_conversation)

    def _tracker(self, instance: str) -> Tracker | None:
        return next((tracker for tracker in self.trackers() if tracker.instance == instance), None)

    def _just_died(self, pane: Pane) -> bool:
        tracker = self._trackers.get((pane.server, pane.id))
        return tracker is not None and pane.dead != tracker.pane.dead

    def _drop_closed(self, panes: list[Pane], now: float) -> list[Report | None]:
        """A pane is closed once it is missing twice, or once another has taken its name."""
        missing = self._trackers.keys() - {(pane.server, pane.id) for pane in panes}
        names = {pane.instance for pane in panes}
        closed = {k for k in missing if k in self._missing or self._trackers[k].instance in names}
        self._missing = missing - closed
        # A dead agent that was resumed in another pane has moved there.
        places = {pane.instance: (pane.server, pane.id) for pane in panes}
        closed |= {
            place
            for place, tracker in self._trackers.items()
            if places.get(tracker.instance, place) != place
            and not (tracker.agent and tracker.agent.is_alive())
        }
        reports = []
        for tracker in map(self._trackers.pop, closed):
            if tracker.instance not in names:
                tracker.vanish()
                reports.append(tracker.report(now))
        return reports

    def _track(self, pane: Pane, table: ProcessTable, look_for_agent: bool) -> Tracker | None:
        tracker = self._trackers.get((pane.server, pane.id))
        if tracker is None and self._settings.ignores(pane.instance or pane.place):
            return None
        agent = None
        if look_for_agent and not pane.dead:
            known = tracker.agent if tracker else None
            if known is None or not known.has_keyboard(pane.pid):
                agent = table.find_agent(pane.pid, self._settings.sources.programs)
        if tracker is None and (agent or pane.instance):
            tracker = Tracker(self._name(pane), pane, self._settings.pane_poll_s)
            self._trackers[pane.server, pane.id] = tracker
        if tracker and agent and agent != tracker.agent:
            tracker.adopt(agent)
        return tracker

    def _name(self, pane: Pane) -> str:
        name = inert(pane.instance or pane.place).strip()[:180]
        return name if self._tracker(name) is None else f"{name}{pane.id}"
