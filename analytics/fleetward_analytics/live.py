"""Keeps every instance's state for the daemon, and computes one tick's features from them."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

import polars as pl

from fleetward_analytics.cohorts import (
    SAMPLE_COLUMNS,
    SLOT_S,
    cohort_baselines,
    cohort_keys,
    peers_at,
    summarise,
)
from fleetward_analytics.features import features_of
from fleetward_analytics.fleet_cost import FLEET_COST
from fleetward_analytics.frames import frame_of
from fleetward_analytics.services import ENDING_COLUMNS
from fleetward_analytics.snapshots import EARLIER_COLUMNS
from fleetward_analytics.state.columns import Row
from fleetward_analytics.state.event import Event
from fleetward_analytics.state.instance import ROW_COLUMNS, InstanceState, Measurements
from fleetward_core.settings import Settings

_TICK_COLUMNS = {"now": float, **EARLIER_COLUMNS, FLEET_COST: float}
_SAMPLES_AT_ONCE = 2000  # as tuples they take several times the memory
_TIMES = attrgetter("received_at", "occurred_at")


class LiveStates:
    """Gives the same features as a replay of the same events."""

    def __init__(self, settings: Settings, length_s: float) -> None:
        """An instance that is silent for `length_s` is dropped."""
        self.states: dict[str, InstanceState] = {}
        self.endings = frame_of([], ENDING_COLUMNS)
        self._settings = settings
        self._length_s = length_s
        self._measurements = Measurements()
        self._samples = frame_of([], SAMPLE_COLUMNS)
        self._summaries = summarise(self._samples)
        self._slot: float | None = None
        self._peers = peers_at(pl.Series(dtype=pl.Float64), self._summaries)
        self._cohorts: tuple[pl.DataFrame, pl.DataFrame] | None = None  # keys, and their baselines

    def extend(self, events: Iterable[Event]) -> dict[str, Exception]:
        """Returns the exceptions that instances' events raised. Those instances are dropped."""
        errors, by_instance = {}, defaultdict[str, list[Event]](list)
        for event in sorted(events, key=_TIMES):
            by_instance[event.instance].append(event)
        for instance, own in by_instance.items():
            if instance not in self.states:
                limits = self._settings.detect_for(instance)
                self.states[instance] = InstanceState(instance, limits, self._measurements)
            try:
                self.states[instance].extend(own)
            except Exception as error:
                errors[instance] = error
                del self.states[instance]
        if len(self._measurements.samples) >= _SAMPLES_AT_ONCE:
            self._collect_samples()
        if endings := self._measurements.endings:
            self.endings = self.endings.vstack(frame_of(endings, ENDING_COLUMNS)).rechunk()
            endings.clear()
        return errors

    def features(
        self, instances: Iterable[str], now: float, fleet_cost_usd: float | None = None
    ) -> pl.DataFrame:
        """Returns a row for each open run of these instances."""
        if now // SLOT_S != self._slot:
            self._begin_slot(now)
        own: list[Row] = []
        of_tick: list[Row] = []
        for state in filter(None, map(self.states.get, instances)):
            own += state.rows(now)
            rest = (now, *state.totals.at_window_start(now), fleet_cost_usd)
            of_tick += [rest] * (len(own) - len(of_tick))
        rows = frame_of(own, ROW_COLUMNS).hstack(frame_of(of_tick, _TICK_COLUMNS))
        keys = cohort_keys(rows)
        if self._cohorts is None or not keys.equals(self._cohorts[0]):
            self._cohorts = keys, cohort_baselines(keys, self._peers)
        return features_of(rows, self._cohorts[1])

    def _collect_samples(self) -> None:
        self._samples = self._samples.vstack(frame_of(self._measurements.samples, SAMPLE_COLUMNS))
        self._measurements.samples.clear()

    def _begin_slot(self, now: float) -> None:
        self._collect_samples()
        self._slot, since = now // SLOT_S, now - self._length_s
        self.states = {name: s for name, s in self.states.items() if s.received_at >= since}
        self.endings = self.endings.filter(pl.col("received_at") >= since)
        is_over = self._samples["received_at"] < self._slot * SLOT_S
        kept = self._summaries.filter(pl.col("of_slot") * SLOT_S >= since)
        self._summaries = pl.concat([kept, summarise(self._samples.filter(is_over))])
        self._samples = self._samples.filter(~is_over)
        self._peers = peers_at(pl.Series([now], dtype=pl.Float64), self._summaries)
