"""Walks through a history, takes snapshots of its instances' states, and hands them to polars.

Replay takes one at every tick at which the daemon would have. It goes in order of time, so
that only one batch of snapshots need be in memory, with the states of the instances still at work.
"""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, groupby, pairwise
from operator import attrgetter

import polars as pl

from fleetward_analytics.cohorts import SAMPLE_COLUMNS, SLOT_S, summarise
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
_EVENTS_AT_ONCE = 5000

_NextEvent = tuple[float | None, str | None]  # when an instance's next was received, and its kind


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
        # For each instance, what was taken last and where that is.
        self._last_rows: dict[str, tuple[list[Row], range]] = {}
        self._last_earlier: dict[str, tuple[Row, int]] = {}

    def __len__(self) -> int:
        return len(self._points)

    def take(self, instance: str, state: InstanceState, now: float) -> None:
        rows, earlier = state.rows(now), state.totals.at_window_start(now)
        last_rows, places = self._last_rows.get(instance, (None, range(0)))
        if rows is not last_rows:
            places = range(len(self._rows), len(self._rows) + len(rows))
            self._last_rows[instance] = rows, places
            self._rows += rows
        last_earlier, place = self._last_earlier.get(instance, (None, 0))
        if earlier is not last_earlier:
            place = len(self._earlier)
            self._last_earlier[instance] = earlier, place
            self._earlier.append(earlier)
        for row in places:
            self._points.append((now, row, place))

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
    for instance, own in groupby(_events_in(ordered), attrgetter("instance")):
        yield instance, list(own)


def record_ticks(
    events: pl.DataFrame, horizons: Mapping[str, float], settings: Settings
) -> Recording:
    """Returns all ticks, by instance. `horizons` says when the recording of each stopped."""
    [whole] = record_in_batches(events, horizons, settings, math.inf)
    points, rows = whole.snapshots.points, whole.snapshots.rows
    points = points.sort(rows["instance"].gather(points["row"]), maintain_order=True)
    return replace(whole, snapshots=replace(whole.snapshots, points=points))


def record_in_batches(
    events: pl.DataFrame, horizons: Mapping[str, float], settings: Settings, points: float
) -> Iterator[Recording]:
    """Yields the ticks in order, about so many points at a time. The last batch may be empty.

    A tick is never split, as an outage is a fact about all of its instances.
    """
    recorder = _Recorder(events, settings)
    for now in recorder.take_ticks(horizons):
        if len(recorder.builder) >= points:
            yield recorder.flush(now)
    yield recorder.flush(math.inf)


def record_at(events: pl.DataFrame, times: Iterable[float], settings: Settings) -> Recording:
    """Takes a snapshot of each instance at each of these times after its first event."""
    recorder, ordered = _Recorder(events, settings), sorted(times)
    for instance, own in by_instance(events):
        state = recorder.new_state(instance)
        for before, now in pairwise([-math.inf, *ordered]):
            state.extend([event for event in own if before < event.received_at <= now])
            if state.received_at:
                recorder.builder.take(instance, state, now)
    return recorder.flush(math.inf)


def _by_tick(
    events: pl.DataFrame, tick_s: float
) -> Iterator[tuple[int, dict[str, list[Event]], dict[str, _NextEvent]]]:
    """Yields each tick that brings events, with each instance's events and what follows them."""
    order = (
        events.select("instance", "kind", "received_at", "occurred_at")
        .with_row_index("row")
        .sort("received_at", "occurred_at", maintain_order=True)
        .select("row", pl.col("received_at", "kind").shift(-1).over("instance"))
    )
    columns = events.select(*EVENT_COLUMNS)
    # In pieces, as a sorted copy of all the events would double their memory.
    pieces = (columns[rows["row"]] for rows in order.iter_slices(_EVENTS_AT_ONCE))
    in_order = chain.from_iterable(map(_events_in, pieces))
    pairs = zip(in_order, order.drop("row").iter_rows(), strict=True)
    for tick, together in groupby(pairs, lambda pair: math.ceil(pair[0].received_at / tick_s)):
        own: dict[str, list[Event]] = {}
        following: dict[str, _NextEvent] = {}
        for event, after in together:
            following[event.instance] = after
            own.setdefault(event.instance, []).append(event)
        yield tick, own, following


def _events_in(frame: pl.DataFrame) -> Iterator[Event]:
    """By columns, which takes half as long as `iter_rows`."""
    for piece in frame.iter_slices(_EVENTS_AT_ONCE):
        yield from map(Event, *(column.to_list() for column in piece.get_columns()))


def _was_left(state: InstanceState, next_at: float, kind: str | None, forget_s: float) -> bool:
    """Whether the event after a gap shows that the conversation was closed, and not stalled."""
    is_long = next_at - state.received_at > forget_s
    turn = state.runs.main.turn
    if turn.hides_requests and turn.activity in MID_TURN and not state.has_pane:
        # A person who breaks off a hang ends the turn first. No client waits that long by itself.
        return is_long or kind in (EventKind.PROMPT, EventKind.CONTINUED)
    return is_long and kind == EventKind.PROMPT


class _Recorder:
    def __init__(self, events: pl.DataFrame, settings: Settings) -> None:
        self.builder = SnapshotBuilder()
        self._events, self._costs, self._settings = events, costs_of(events), settings
        self._limits = lru_cache(maxsize=1024)(settings.detect_for)
        self._measurements = Measurements()
        self._samples = frame_of([], SAMPLE_COLUMNS)  # of the slot that has not ended
        self._summaries = summarise(self._samples)

    def new_state(self, instance: str) -> InstanceState:
        return InstanceState(instance, self._limits(instance), self._measurements)

    def take_ticks(self, horizons: Mapping[str, float]) -> Iterator[float]:
        """Yields the time of each tick, once the snapshots of its open instances are taken."""
        tick_s = float(self._settings.tick_s)
        unfinished: dict[str, InstanceState] = {}  # those with events still to come
        open_until: dict[str, tuple[InstanceState, int]] = {}
        ticks = chain(_by_tick(self._events, tick_s), [(sys.maxsize, {}, {})])
        for (first, own, following), (next_with_events, _, _) in pairwise(ticks):
            for instance, events in own.items():
                state = unfinished.pop(instance, None) or self.new_state(instance)
                state.extend(events)
                if following[instance][0] is not None:
                    unfinished[instance] = state
                until = self._open_until(instance, state, following[instance], horizons[instance])
                open_until[instance] = state, math.ceil(until / tick_s)
            for tick in range(first, next_with_events):
                for instance, (state, last) in sorted(open_until.items()):
                    self.builder.take(instance, state, tick * tick_s)
                    if tick >= last:
                        del open_until[instance]
                yield tick * tick_s
                if not open_until:
                    break

    def _open_until(
        self, instance: str, state: InstanceState, following: _NextEvent, horizon: float
    ) -> float:
        """An instance is open from an event until it ends, is forgotten or its recording stops."""
        (next_at, kind), forget_s = following, self._limits(instance).forget_s
        if state.has_ended or (next_at is not None and _was_left(state, next_at, kind, forget_s)):
            return state.received_at
        forgotten_at = state.received_at + forget_s - self._settings.tick_s
        return min(horizon if next_at is None else next_at, forgotten_at)

    def flush(self, now: float) -> Recording:
        """Returns the snapshots and endings since the last call, and every slot that has ended."""
        builder, self.builder = self.builder, SnapshotBuilder()
        measured = self._measurements
        samples = self._samples.vstack(frame_of(measured.samples, SAMPLE_COLUMNS))
        endings = frame_of(measured.endings, ENDING_COLUMNS)
        measured.samples.clear()
        measured.endings.clear()
        is_over = (pl.col("received_at") // SLOT_S + 1) * SLOT_S <= now
        self._samples = samples.filter(~is_over)
        self._summaries = self._summaries.vstack(summarise(samples.filter(is_over)))
        return Recording(builder.build(), self._summaries, endings, self._costs)
