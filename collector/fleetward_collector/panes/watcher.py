"""Polls a tmux server, finds the agents in its panes and reports what they do."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psutil

from fleetward_collector.clients import profiles
from fleetward_collector.panes.open_instances import OpenInstances
from fleetward_collector.panes.tracker import PaneReport, PaneTracker, Question
from fleetward_core.settings import Settings
from fleetward_core.text import inert
from fleetward_terminal.invocation import Invocation
from fleetward_terminal.processes import AgentProcess, ProcessTable
from fleetward_terminal.screen import ScreenReading
from fleetward_terminal.tmux import Pane, Tmux, TmuxError

# Once tmux has failed for this long, the panes whose agents are dead count as closed.
_GIVE_UP_S = 300

# Stores reports. May return the conversation that each instance's bound telemetry last named.
Export = Callable[[Sequence[PaneReport]], Mapping[str, str] | None]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PaneTarget:
    """Where keys for an instance go. Every part of it is checked again before each key."""

    pane: Pane
    agent: AgentProcess
    reading: ScreenReading | None = None  # as at the last poll
    invocation: Invocation | None = None
    conversation: str | None = None  # a UUID, tied to this agent; it is kept after its death
    turn_is_open: bool = False  # by its transcript, whatever its screen shows
    subagents: Mapping[str, float] = field(default_factory=dict)  # their starts, by run
    drawn_at: float = 0.0  # when its screen last changed
    question: Question | None = None


class PaneWatcher:
    """Keeps a tracker for each pane that holds an agent, and exports their reports."""

    def __init__(
        self,
        tmux: Tmux,
        settings: Settings,
        export: Export,
        open_instances: OpenInstances | None = None,
        further_server: str | None = None,
        is_taken: Callable[[str], bool] = lambda _: False,
    ) -> None:
        """`further_server` is the server's name, unless it is the chosen one.

        `is_taken` says whether another server has an instance of a name.
        """
        self.further_server, self._is_taken = further_server, is_taken
        self._profiles = profiles()  # loaded now, so that a faulty one is refused at start
        self.tmux = tmux
        self._settings = settings
        self._export = export
        self._open_instances = open_instances or OpenInstances()
        self._trackers: dict[tuple[str, str], PaneTracker] = {}  # by server and pane id
        self._missing: set[tuple[str, str]] = set()
        self._ignored: set[int] = set()  # the first process of each pane that is left alone
        self._answered_at: float | None = None
        self._read_at = 0.0
        self._tmux_problem: str | None = None
        self._pane_problems: dict[str, str] = {}  # by pane id

    def target(self, instance: str) -> PaneTarget | None:
        tracker = self.tracker(instance)
        if tracker is None or tracker.agent is None:
            return None
        conversation = None if tracker.transcript_is_lost else tracker.best_conversation
        return PaneTarget(
            tracker.pane,
            tracker.agent,
            tracker.reading,
            tracker.invocation,
            conversation,
            tracker.turn_is_open,
            tracker.subagents,
            tracker.drawn_at,
            tracker.question,
        )

    def retire_question(self, instance: str) -> None:
        """Makes its id invalid, so that a second click cannot answer a similar next one."""
        if tracker := self.tracker(instance):
            tracker.question = None

    def dismiss(self, instance: str) -> None:
        """Marks the exit that we are about to cause as intended, so that it is no crash."""
        if tracker := self.tracker(instance):
            tracker.is_dismissed = True

    def trackers(self) -> list[PaneTracker]:
        return list(self._trackers.values())  # a copy, as other threads ask too

    def ignores(self, agent: AgentProcess) -> bool:
        """Whether the agent is in a pane that is to be left alone."""
        with suppress(psutil.Error):
            if ignored := self._ignored:
                return any(one.pid in ignored for one in (agent.process, *agent.process.parents()))
        return False

    def problems(self) -> list[str]:
        """One sentence for each thing that could not be read at the last poll."""
        return [self._tmux_problem] if self._tmux_problem else list(self._pane_problems.values())

    def poll(self, now: float) -> None:
        reports: list[PaneReport | None] = []
        try:
            self._read_panes(reports, now)
            self._tmux_problem = None
        except TmuxError as error:  # with no reports, the panes' activities soon count as unknown
            problem = inert(f"the panes cannot be read: {error}")
            if self._tmux_problem is None:
                log.warning("%s", problem)
            self._tmux_problem = problem
            if now - (self._answered_at or now) >= _GIVE_UP_S:
                living = [t.pane for t in self.trackers() if t.agent and t.agent.is_alive()]
                reports += self._drop_closed(living, now)
        finally:  # a tracker makes each report only once
            reported = self._export([report for report in reports if report]) or {}
        for tracker in self.trackers():
            tracker.reported_conversation = reported.get(
                tracker.instance, tracker.reported_conversation
            )

    def _read_panes(self, reports: list[PaneReport | None], now: float) -> None:
        panes = self.tmux.panes()
        self._answered_at = now
        since = self._read_at - 1  # tmux keeps the time of output in whole seconds
        reports += self._drop_closed(panes, now)
        self._ignored = {pane.pid for pane in panes if self._is_ignored(pane)}
        table = ProcessTable()
        changed = {p.id for p in panes if p.output_at >= since or self._just_died(p)}
        changed |= self._pane_problems.keys()
        problems: dict[str, str] = {}
        tracked = []
        for pane in panes:
            with self._isolated(pane, problems):
                known = self._trackers.get((pane.server, pane.id))
                if tracker := known or self._track(pane, table, pane.id in changed):
                    tracked.append((pane, tracker))
        screens = self.tmux.capture([pane.id for pane, _ in tracked if pane.id in changed])
        for pane, tracker in tracked:
            with self._isolated(pane, problems):
                # After the capture, so that one look at the agent's process serves both calls.
                if pane.id in changed and (agent := self._new_agent(pane, table, tracker.agent)):
                    tracker.adopt(agent)
                tracker.observe(pane, screens.get(pane.id), table, now)
                reports.append(tracker.report(now))
        present = {tracker.instance for _, tracker in tracked}
        present |= {self._label(pane) for pane in panes if pane.id in problems}
        reports += self._open_instances.end_missing(present, now)
        # Updated last, so that after a failed capture the same panes are captured again.
        self._read_at, self._pane_problems = now, problems

    @contextmanager
    def _isolated(self, pane: Pane, problems: dict[str, str]) -> Iterator[None]:
        """A failure in one pane must not stop the others from being watched."""
        try:
            yield
        except Exception as error:
            name, cause = self._label(pane), f"{type(error).__name__}: {error}"
            problems[pane.id] = inert(f"the pane of {name} cannot be read: {cause}")
            if pane.id not in self._pane_problems:
                log.exception("%s", problems[pane.id])

    def tracker(self, instance: str) -> PaneTracker | None:
        return next((tracker for tracker in self.trackers() if tracker.instance == instance), None)

    def _just_died(self, pane: Pane) -> bool:
        tracker = self._trackers.get((pane.server, pane.id))
        return tracker is not None and pane.dead != tracker.pane.dead

    def _drop_closed(self, panes: list[Pane], now: float) -> list[PaneReport | None]:
        """A pane is closed once it is missing twice, or once another has taken its name."""
        missing = self._trackers.keys() - {(pane.server, pane.id) for pane in panes}
        names = {pane.instance for pane in panes}
        closed = {k for k in missing & self._missing if not self._trackers[k].awaits_last_steps}
        closed |= {k for k in missing if self._trackers[k].instance in names}
        self._missing = missing - closed
        # A dead agent that was resumed in another pane has moved there.
        places = {pane.instance: (pane.server, pane.id) for pane in panes}
        closed |= {
            place
            for place, tracker in self._trackers.items()
            if places.get(tracker.instance, place) != place
            and not (tracker.agent and tracker.agent.is_alive())
        }
        dropped = [self._trackers.pop(place) for place in closed]
        return [tracker.report_closed(now) for tracker in dropped if tracker.instance not in names]

    def _track(self, pane: Pane, table: ProcessTable, look_for_agent: bool) -> PaneTracker | None:
        """Starts to track a pane, if it holds an agent or was made for one."""
        if pane.pid in self._ignored:
            return None
        agent = self._new_agent(pane, table, None) if look_for_agent else None
        if not (agent or pane.instance or pane.is_managed):
            return None
        tracker = PaneTracker(self._name(pane), self.tmux, pane, self._settings.pane_poll_s)
        self._trackers[pane.server, pane.id] = tracker
        if agent:
            tracker.adopt(agent)
        return tracker

    def _new_agent(
        self, pane: Pane, table: ProcessTable, known: AgentProcess | None
    ) -> AgentProcess | None:
        if pane.dead or (known and known.has_keyboard(pane.pid, table)):
            return None
        agent = table.find_agent(pane.pid, self._profiles, self._settings.sources.programs)
        if agent and agent.headless_arguments() is not None and agent.is_under_exec():
            return None  # each restart by `exec` would look like a crash
        return None if agent == known else agent

    def _name(self, pane: Pane) -> str:
        name = inert(self._label(pane)).strip()[:180]
        return f"{name}{pane.id}" if self.tracker(name) or self._is_taken(name) else name

    def _label(self, pane: Pane) -> str:
        return pane.instance or "/".join(filter(None, (self.further_server, pane.place)))

    def _is_ignored(self, pane: Pane) -> bool:
        # On a further server, an orchestrator's agents are left to its integration.
        foreign = self.tmux.foreign_sessions if self.further_server else ()
        names = {self._label(pane), pane.instance or pane.place}
        return any(map(self._settings.ignores, names)) or any(
            each.instance_in(pane.session) for each in foreign
        )
