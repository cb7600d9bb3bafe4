"""The state of one instance: its pane, its signals, its totals and its runs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

from fleetward_analytics.state.clock import ClockSkew
from fleetward_analytics.state.columns import Row, column_types, row_reader
from fleetward_analytics.state.event import LATE_RESULT, OURS, Event
from fleetward_analytics.state.pane import Pane
from fleetward_analytics.state.run import RUN_COLUMNS, RunState
from fleetward_analytics.state.runs import Runs
from fleetward_analytics.state.signals import SIGNALS, Controls, Signals, starts_process
from fleetward_analytics.state.totals import Totals, totals_row
from fleetward_core.events import EventKind, Origin, Phase
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import MID_TURN, Activity

# A row with `is_past` shows a run as it was at the height of a repetition that is now over.
ROW_COLUMNS: dict[str, type] = {
    "is_main": bool,
    "is_past": bool,
    "received_at": float,
    **RUN_COLUMNS,
    **column_types(Controls),
    **column_types(Pane),
    **column_types(Signals),
    **column_types(Totals),
}

_controls, _pane, _signals = map(row_reader, (Controls, Pane, Signals))
_OF_MAIN_ONLY = (*_pane(Pane()), *_signals(Signals()))
_ACTIVITY, _TOOL_OUTPUT, _UNBOUND = EventKind.ACTIVITY, EventKind.TOOL_OUTPUT, Origin.UNBOUND
_RUN_STARTED, _ENDED = EventKind.RUN_STARTED, Phase.ENDED
_UNKNOWN, _DIALOG, _EXITED = Activity.UNKNOWN.value, Activity.DIALOG, Activity.EXITED
_MAY_BE_IN_TURN = frozenset({*MID_TURN, _UNKNOWN, _DIALOG})
_LIVE = frozenset({EventKind.HEARTBEAT, EventKind.MODEL_STARTED})
_received_at = attrgetter("received_at")


@dataclass(slots=True)
class Measurements:
    """What the states pass on to polars, for the baselines of cohorts and of services."""

    samples: list[Row] = field(default_factory=list)  # see `cohorts.SAMPLE_COLUMNS`
    endings: list[Row] = field(default_factory=list)  # see `services.ENDING_COLUMNS`


class InstanceState:
    def __init__(self, instance: str, limits: DetectSettings, measurements: Measurements) -> None:
        self.runs, self.totals = Runs(instance, limits), Totals()
        self.received_at = 0.0
        self._measurements = measurements
        self._clock, self._pane = ClockSkew(), Pane()
        self._signals, self._controls = Signals(), Controls()
        self._fewest_repeats = min(
            limits.loop_repeats,
            limits.stale_calls,
            limits.error_repeats,
            limits.futile_repeats,
            limits.fruitless_calls,
        )
        self._has_telemetry = False
        self._rows: list[Row] | None = None  # until the next event
        self._listed: list[RunState] = []  # the runs that were open in the last rows
        self._peaks: dict[RunState, tuple[int, Row]] = {}

    @property
    def has_ended(self) -> bool:
        return self.runs.main.turn.told_phase == _ENDED and not self.runs.others

    @property
    def has_pane(self) -> bool:
        return self._pane.activity_at(self.received_at) is not None

    def extend(self, events: Iterable[Event]) -> None:
        """The events must be in the order of `received_at`, and then of `occurred_at`."""
        for received_at, together in groupby(events, _received_at):
            request = list(together)
            self._clock.correct(request)
            # One writer's event can be committed just after another's later one.
            if received_at > self.received_at:
                self.received_at = received_at
            for event in request:
                event.received_at = self.received_at
                self._add(event)
            self._rows = None

    def rows(self, now: float) -> list[Row]:
        """Returns a row for each open run, the main first, and one last row for each that ended."""
        runs = self.runs
        if self._rows is not None and not runs.others:
            return self._rows
        if not (runs.others or self._peaks) and self._listed == [runs.main]:  # as nearly always
            self._rows = [self._row(runs.main)]
            return self._rows
        runs.forget_silent(now)
        listed = [runs.main, *runs.others.values()]
        if self._rows is not None and listed == self._listed:
            return self._rows
        still_open = set(listed)
        once = [self._row(run) for run in self._listed if run not in still_open]
        for run, (repeats, row) in list(self._peaks.items()):
            if run.repeats < repeats or run.turn.activity not in _MAY_BE_IN_TURN:
                once.append(row)
                del self._peaks[run]
        self._rows, self._listed = [self._row(run) for run in listed], listed
        return self._rows + once if once else self._rows

    def restore_spending(self, tokens: int | None, cost_usd: float | None) -> None:
        self.runs.main.spending.restore(tokens, cost_usd)
        self.runs.main.has_stored_spending, self._rows = True, None

    def _add(self, event: Event) -> None:
        kind, pane, runs = event.kind, self._pane, self.runs
        shown_before = None
        if kind not in OURS:
            pane.seen_at = event.received_at
        if kind == _ACTIVITY:
            shown_before = self._read_pane(event)
        elif kind in SIGNALS:
            self._add_signal(event)
        if kind in _LIVE:
            self._controls.reports_live = True
        # A pane's lines stand in for calls only where there is no telemetry to tell them apart.
        self._has_telemetry |= event.is_told
        event.is_work = kind == _TOOL_OUTPUT and not self._has_telemetry
        if event.origin == _UNBOUND:
            self._controls.unbound_at = event.received_at

        shown, main = pane.activity_at(event.received_at), runs.main
        run = runs.of(event, in_pane=shown is not None)
        if shown is not None and runs.main is not main:
            self._controls.hang_interrupts = 0
        self._add_to(run, event, shown if run is runs.main else None, shown_before)
        if kind in OURS:
            self._add_ours(run, event)
        if event.is_told and (runs.others or run is not runs.main):
            runs.settle(run, event)

        activity = runs.main.turn.activity or _UNKNOWN
        if runs.others and activity not in MID_TURN and self._others_are_working():
            activity = Activity.WORKING.value
        self.totals.add(event, activity)

    def _add_to(
        self, run: RunState, event: Event, shown: str | None, shown_before: str | None
    ) -> None:
        if sample := run.add(event, shown, shown_before):
            who = run.identity
            traits = event.received_at, who.instance, who.client, who.model, who.role, who.task_type
            self._measurements.samples.append(traits + sample)
        if event.is_work:
            self._signals.note_work(event.at)
            self._controls.work_since_pause += 1
        if event.is_call or event.kind == LATE_RESULT:
            self._note_peak(run)
        elif event.kind == _RUN_STARTED:
            run.reports_its_end = True
        elif event.phase == _ENDED and run.parent is None:
            self._note_ending(run, event)

    def _read_pane(self, event: Event) -> str | None:
        """Returns the activity that was shown before, if this reading changes it."""
        before = self._pane.shown
        self._pane.read(event)
        if event.name != _UNKNOWN:
            self._controls.read_at = self._pane.pane_at
        if _DIALOG in (before, event.name):
            self._controls.dialog_at = self._pane.pane_at
        if event.name == _EXITED:
            self.runs.end_others(event.at)
        return None if self._pane.shown == before else before or _UNKNOWN

    def _add_signal(self, event: Event) -> None:
        self._signals.add(event)
        if starts_process(event):
            main = self.runs.main
            self.runs.end_requests_before(event.at)
            if main.own_at < event.at:
                for child in list(main.children):
                    self.runs.end(child, event.at)
                main.own_phase = None
                main.turn.close_calls(event.at)

    def _add_ours(self, run: RunState, event: Event) -> None:
        if event.kind == EventKind.BLIND:
            # A daemon that starts reads past events again. What was over then must stay so.
            self.runs.forget_silent(event.started_at or event.at)
            if event.started_at is None:
                self._peaks.clear()
            for other in self.runs.others.values():
                other.add(event, None, None)
        elif run.parent is None:
            self._controls.note_delivery(event, has_pane=self._pane.shown is not None)

    def _note_peak(self, run: RunState) -> None:
        """A loop can begin and end between two ticks, and must still be seen."""
        repeats = run.repeats
        if repeats >= self._fewest_repeats and repeats >= self._peaks.get(run, (0,))[0]:
            self._peaks[run] = repeats, self._row(run, is_past=True)

    def _note_ending(self, run: RunState, event: Event) -> None:
        cost = run.spending.run_cost_usd
        lasted_s = None if event.started_at is None else event.occurred_at - event.started_at
        own_cost = None if cost is None else cost - run.cost_at_last_end
        run.cost_at_last_end = cost or 0.0
        who = run.identity
        ending = event.received_at, who.client, who.role, event.ok is False, lasted_s, own_cost
        self._measurements.endings.append(ending)

    def _others_are_working(self) -> bool:
        return any(run.is_working() for run in self.runs.others.values())

    def _row(self, run: RunState, is_past: bool = False) -> Row:
        is_main = run is self.runs.main
        own = (*_pane(self._pane), *_signals(self._signals)) if is_main else _OF_MAIN_ONLY
        return (
            is_main and not is_past,
            is_past,
            self.received_at,
            *run.row(),
            *_controls(self._controls),
            *own,
            *totals_row(self.totals),
        )
