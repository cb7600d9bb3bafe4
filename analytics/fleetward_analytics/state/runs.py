"""The runs of one instance: which run an event belongs to, which are open, and which is the main.

The main run is the one that the pane shows and that a handler reaches. It takes the events that
name no run.
"""

from dataclasses import replace

from fleetward_analytics.state.baselines import Baselines
from fleetward_analytics.state.event import OURS, Event
from fleetward_analytics.state.run import IN_TURN, Identity, RunState
from fleetward_analytics.state.turn import TURN_IS_OVER
from fleetward_core.events import EventKind, Phase
from fleetward_core.settings import DetectSettings

_MOST_OPEN = 1000
_MOST_ENDED = 64  # these can go on, as when a conversation is resumed
_MOST_FORGOTTEN = 10_000  # of these, only the name and the time of the end are kept
_MOST_DEPTH = 100  # walking a deeper tree of sub-agents could overflow the stack
_BEGINNINGS = (EventKind.PROMPT, EventKind.RUN_STARTED)


class Runs:
    def __init__(self, instance: str, limits: DetectSettings) -> None:
        self._limits = limits
        # One agent does an instance's conversations or requests, so they share its baselines.
        self._baselines = Baselines()
        self.main = RunState(Identity(instance), limits, self._baselines)
        self.others: dict[str, RunState] = {}  # the open ones, the oldest first
        self._ended: dict[str, RunState] = {}
        self._forgotten: dict[str, float] = {}
        self._exited_at = 0.0  # when the instance's process last ended

    def of(self, event: Event, in_pane: bool) -> RunState:
        """Returns the event's run, which it may begin or reopen."""
        name, main = event.run, self.main
        if name is None or name == main.identity.run:
            return main
        if run := self.others.get(name):
            return run
        run = self._ended.get(name)
        if event.kind in OURS:
            return run if run and run.parent else main
        is_news = event.phase is not None or event.kind == EventKind.RUN_STARTED
        if run and (not is_news or event.at <= (run.turn.activity_since or 0)):
            return run  # a late report of a run that has ended
        if (run and run.parent) or event.parent_run not in (None, name):
            return self._open_child(run, event, in_pane)
        if main.identity.run is None:
            main.identity.run, main.has_stored_spending = name, False
            return main
        run = run or self._top_level(name)
        is_late = event.at <= self._forgotten.get(name, 0) or (in_pane and event.at < main.own_at)
        if is_news and not is_late:
            self._open_top_level(name, run, event, in_pane)
        else:
            self._keep_ended(name, run)
        return run

    def settle(self, run: RunState, event: Event) -> None:
        """Ends the runs that are over, now that `run` has taken the event."""
        has_stopped = event.phase is not None and run.turn.told_phase in TURN_IS_OVER
        if event.is_answer or has_stopped:
            others = self.others.values() if run.has_run_programs else ()
            for child in (*run.children, *(each for each in others if each.caller is run)):
                if (child.caller or not child.reports_its_end) and child.own_at < event.at:
                    self.end(child, event.at)
        if not has_stopped:
            return
        has_ended = run.turn.told_phase == Phase.ENDED
        if run is not self.main:
            waits = event.kind == EventKind.QUESTION or (run.children and not has_ended)
            if run.identity.run in self.others and not waits:
                self.end(run, event.at)
        elif event.run is None and has_ended:
            self.end_others(event.at)
        elif event.run is None:  # the instance as a whole is at rest
            self.end_requests_before(event.at)
        else:
            for child in list(run.children) * has_ended:
                self.end(child, event.at)
            self._promote_another(event.at)

    def end(self, run: RunState, at: float) -> None:
        for child in list(run.children):
            self.end(child, at)
        name = str(run.identity.run)
        self.others.pop(name, None)
        run.turn.end(at)
        run.own_phase = Phase.ENDED
        self._keep_ended(name, run)
        if run.parent and run in run.parent.children:
            run.parent.children.remove(run)
            if run.parent.turn.told_phase != Phase.MODEL:  # its wait for the child is over
                run.parent.turn.note_step(at)

    def end_others(self, at: float) -> None:
        self._exited_at = max(self._exited_at, at)
        while self.others:
            self.end(next(iter(self.others.values())), at)

    def end_requests_before(self, at: float) -> None:
        for run in list(self.others.values()):
            if run.parent is None and run.own_at < at:
                self.end(run, at)

    def forget_silent(self, now: float) -> None:
        for run in list(self.others.values()):
            if now - run.received_at > self._limits.forget_s and not run.children:
                self.end(run, now)

    def _top_level(self, name: str) -> RunState:
        return RunState(replace(self.main.identity, run=name), self._limits, self._baselines)

    def _open_top_level(self, name: str, run: RunState, event: Event, in_pane: bool) -> None:
        main, at = self.main, event.at
        self._ended.pop(name, None)
        # In a pane, a run that begins during a tool call is a program that the call started.
        goes_on = run.caller is main and event.kind not in _BEGINNINGS
        if in_pane and (main.turn.open_calls or goes_on):
            run.caller, main.has_run_programs = main, True
            self._keep_open(name, run, at)
            return
        self.main, run.caller = run, None
        if not in_pane and (main.own_phase in (*IN_TURN, Phase.UNKNOWN) or main.is_working()):
            self._keep_open(str(main.identity.run), main, at)
        else:
            self.end(main, at)

    def _open_child(self, run: RunState | None, event: Event, in_pane: bool) -> RunState:
        name = str(event.run)
        if run is None or run.parent is None:
            parent = self._parent(event, in_pane)
            if parent.identity.run == name:  # the names refer to each other
                return parent
            if parent.parent and len(list(parent.ancestors())) >= _MOST_DEPTH:
                parent = parent.parent
            identity = replace(parent.identity, run=name, parent_run=parent.identity.run, role=None)
            run = RunState(identity, self._limits, Baselines(), parent)
        if run.parent and self._is_open(run.parent) and not self._is_over(run, run.parent, event):
            self._ended.pop(name, None)
            run.parent.children.append(run)
            self._keep_open(name, run, event.at)
        else:
            self._keep_ended(name, run)
        return run

    def _is_over(self, child: RunState, parent: RunState, event: Event) -> bool:
        """Whether what would have ended the child has arrived before this event of it."""
        is_announced = child.reports_its_end or event.kind == EventKind.RUN_STARTED
        if not is_announced or parent.own_phase == Phase.ENDED:
            return event.at < max(parent.went_on_at, self._exited_at)
        return event.at < self._exited_at

    def _parent(self, child: Event, in_pane: bool) -> RunState:
        """A child's records can come before any of its parent's."""
        if child.parent_run in self._ended and in_pane:
            return self._ended[child.parent_run]
        first = replace(child, run=child.parent_run, parent_run=None)
        # A run that is named like a sub-agent has a parent too, though we cannot tell which.
        if "/" in str(first.run) and first.run not in self.others and first.run not in self._ended:
            first.run = str(first.run).partition("/")[0]
        first.at, first.phase = child.at, first.phase or Phase.UNKNOWN
        return self.of(first, in_pane)

    def _is_open(self, run: RunState) -> bool:
        return run is self.main or self.others.get(str(run.identity.run)) is run

    def _promote_another(self, at: float) -> None:
        """An instance whose main run has stopped is still at work while another request is."""
        main = self.main
        requests = [run for run in self.others.values() if not run.parent and run.is_working()]
        if requests and not main.children and main.turn.asked_at != main.turn.told_at:
            self.main = self.others.pop(str(requests[-1].identity.run))
            self.end(main, at)

    def _keep_open(self, name: str, run: RunState, at: float) -> None:
        self.others[name] = run
        if len(self.others) > _MOST_OPEN:
            self.end(next(iter(self.others.values())), at)

    def _keep_ended(self, name: str, run: RunState) -> None:
        self._ended.pop(name, None)
        self._ended[name] = run
        if len(self._ended) > _MOST_ENDED:
            oldest = self._ended.pop(name := next(iter(self._ended)))
            self._forgotten[name] = max(self._forgotten.pop(name, 0), oldest.turn.told_at or 0)
            if len(self._forgotten) > _MOST_FORGOTTEN:
                del self._forgotten[next(iter(self._forgotten))]
