"""Walks through a history, takes snapshots of its instances' states, and hands them to polars.

Replay takes one at every tick at which the daemon would have.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, starmap
from operator import attrgetter

import polars as pl

from fleetward_analytics.cohorts import SAMPLE_COLUMNS, summarise
from fleetward_analytics.fleet_cost import costs_of
from fleetward_analytics.frames import EVENT_COLUMNS, frame_of
from fleetward_analytics.services import ENDING_COLUMNS
from fleetward_analytics.state.columns import Row, column_types
from fleetward_analytics.state.event import Event
from fleetward_analytics.state.instance import ROW_COLUMNS, InstanceState, Measurements
from fleetward_analytics.state.totals import Totals
from fleetward_core.events import EventKind
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import MID_TURN

EARLIER_COLUMNS = {f"earlier_{name}": kind for name, kind in column_types(Totals).items()}
_POINT_COLUMNS: dict[str, type] = {"now": float, "row": int, "earlier": int}


@dataclass(frozen=True)
class Snapshots:
    """Most ticks bring no event, so each point refers to rows that it shares with others."""

    points: pl.DataFrame  # one for each run and time, an instance's main run first
    rows: pl.DataFrame
    earlier: pl.DataFrame  # the totals at the start of the window

    def at(self, points: pl.DataFrame) -> pl.DataFrame:
        earlier = self.earlier[points["earlier"]]
        return self.rows[points["row"]].hstack([points["now"], *earlier])


@dataclass(frozen=True)
class Recording:
    """All that features are computed from, for some instances' past."""

    snapshots: Snapshots
    summaries: pl.DataFrame  # see `cohorts.summarise`
    endings: pl.DataFrame  # see `services.ENDING_COLUMNS`
    costs: pl.DataFrame  # see `fleet_cost.costs_of`


class SnapshotBuilder:
    def __init__(self) -> None:
        self._points: list[Row] = []
        self._rows: list[Row] = []
        self._earlier: list[Row] = []
        self._last: list[Row] = []

    def take(self, state: InstanceState, now: float) -> None:
        rows, earlier = state.rows(now), state.totals.at_window_start(now)
        if rows is not self._last:
            self._last = rows
            self._rows += rows
        if not self._earlier or earlier is not self._earlier[-1]:
            self._earlier.append(earlier)
        for row in range(len(self._rows) - len(rows), len(self._rows)):
            self._points.append((now, row, len(self._earlier) - 1))

    def build(self) -> Snapshots:
        return Snapshots(
            frame_of(self._points, _POINT_COLUMNS),
            frame_of(self._rows, ROW_COLUMNS),
            frame_of(self._earlier, EARLIER_COLUMNS),
        )


def by_instance(events: pl.DataFrame) -> Iterator[tuple[str, list[Event]]]:
    """Yields each instance's events, in the order in which its state takes them."""
    ordered = events.select(*EVENT_COLUMNS).sort(
        "instance", "received_at", "occurred_at", maintain_order=True
    )
    for instance, own in groupby(starmap(Event, ordered.iter_rows()), attrgetter("instance")):
        yield instance, list(own)


def record_ticks(
    events: pl.DataFrame, horizons: Mapping[str, float], settings: Settings
) -> Recording:
    """`horizons` says when the recording of each instance stopped."""
    recorder = _Recorder(settings)
    for instance, own in by_instance(events):
        recorder.take_ticks(recorder.new_state(instance), own, horizons[instance])
    return recorder.finish(events)


def record_at(events: pl.DataFrame, times: Iterable[float], settings: Settings) -> Recording:
    """Takes a snapshot of each instance at each of these times after its first event."""
    recorder, ordered = _Recorder(settings), sorted(times)
    for instance, own in by_instance(events):
        state = recorder.new_state(instance)
        for before, now in pairwise([-math.inf, *ordered]):
            state.extend([event for event in own if before < event.received_at <= now])
            if state.received_at:
                recorder.builder.take(state, now)
    return recorder.finish(events)


def _was_left(state: InstanceState, following: Event, forget_s: float) -> bool:
    """Whether the event after a gap shows that the conversation was closed, and not stalled."""
    is_long = following.received_at - state.received_at > forget_s
    turn = state.runs.main.turn
    if turn.hides_requests and turn.activity in MID_TURN and not state.has_pane:
        # A person who breaks off a hang ends the turn first. No client waits that long by itself.
        return is_long or following.kind in (EventKind.PROMPT, EventKind.CONTINUED)
    return is_long and following.kind == EventKind.PROMPT


class _Recorder:
    def __init__(self, settings: Settings) -> None:
        self.builder = SnapshotBuilder()
        self._settings = settings
        self._measurements = Measurements()

    def new_state(self, instance: str) -> InstanceState:
        return InstanceState(instance, self._settings.detect_for(instance), self._measurements)

    def take_ticks(self, state: InstanceState, events: Sequence[Event], horizon: float) -> None:
        """An instance is open from an event until it ends, is forgotten or its recording stops."""
        tick_s = float(self._settings.tick_s)
        forget_s = self._settings.detect_for(events[0].instance).forget_s
        slots = groupby(events, lambda event: math.ceil(event.received_at / tick_s))
        batches: list[tuple[float, list[Event]]] = [(tick, list(own)) for tick, own in slots]
        for (first, batch), (following, later) in pairwise([*batches, (math.inf, [])]):
            state.extend(batch)
            next_at = later[0].received_at if later else horizon
            is_resumed = later and _was_left(state, later[0], forget_s)
            until = min(next_at, state.received_at + forget_s - tick_s)
            last = first if state.has_ended or is_resumed else math.ceil(until / tick_s)
            for tick in range(int(first), int(max(first, min(last, following - 1))) + 1):
                self.builder.take(state, tick * tick_s)

    def finish(self, events: pl.DataFrame) -> Recording:
        return Recording(
            self.builder.build(),
            summarise(frame_of(self._measurements.samples, SAMPLE_COLUMNS)),
            frame_of(self._measurements.endings, ENDING_COLUMNS),
            costs_of(events),
        )
