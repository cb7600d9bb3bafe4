"""Feeds new events to the instances' states, so that a tick's cost does not grow with the store."""

from collections.abc import Iterable
from itertools import starmap

import polars as pl

from fleetward_analytics.fleet_cost import DAY_S
from fleetward_analytics.frames import EVENT_COLUMNS
from fleetward_analytics.live import LiveStates
from fleetward_analytics.state.event import Event
from fleetward_core.events import Origin
from fleetward_core.settings import Settings
from fleetward_store.catch_up import starting_events
from fleetward_store.database import Database
from fleetward_store.queries import EventBatch, live_cost, live_events, spending

_EVENTS_AT_ONCE = 20_000  # bounds the memory that catching up takes
_READ_AGAIN_S = 600  # how long an instance is left out after its events raised an exception
_PEERS_S = 4200  # as far back as peers' baselines and services' usual figures reach
_SUPERVISOR = Origin.SUPERVISOR.value


class EventWindow:
    """Reads new events from the store into the states, and computes features from those."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        rules = [settings.detect_for(rule.match) for rule in settings.instances]
        limits = [settings.detect, *rules]
        self._length_s = max(_PEERS_S, *(each.forget_s + each.ceiling_s for each in limits))
        self._limits_spending = any(each.max_tokens or each.max_cost_usd for each in limits)
        self._limits_fleet_cost = any(each.max_fleet_cost_usd_per_day for each in limits)
        self._retry_at = self._refreshed_at = 0.0
        self._reset()

    def _reset(self) -> None:
        self._last_seq = 0
        self.unreadable: dict[str, Exception] = {}  # by instance
        self.live = LiveStates(self._settings, self._length_s)

    def refresh(self, now: float) -> dict[str, float]:
        """Reads what was stored since the last call. Returns each sender's latest time."""
        since, heard_at = now - self._length_s, dict[str, float]()
        if self.unreadable and now >= self._retry_at:
            self._reset()
        if self._refreshed_at < since:  # some events may never be read
            for state in self.live.states.values():
                state.runs.main.has_stored_spending = False
        self._refreshed_at = now
        for last_seq, rows in self._read(since):
            events = list(starmap(Event, rows))
            for event in events:
                name, at = event.instance, event.received_at
                if event.origin != _SUPERVISOR and at > heard_at.get(name, since):
                    heard_at[name] = at
            self._extend(events, now)
            self._last_seq = max(self._last_seq, last_seq)
        return heard_at

    def features(self, instances: list[str], now: float) -> pl.DataFrame:
        if self._limits_spending:
            self._add_stored_spending(instances)
        is_limited = self._limits_fleet_cost and instances
        cost_usd = live_cost(self._database, now - DAY_S) if is_limited else None
        return self.live.features(instances, now, cost_usd)

    def _read(self, since: float) -> Iterable[EventBatch]:
        if self._last_seq == 0:
            return starting_events(self._database, EVENT_COLUMNS, since)
        return live_events(self._database, EVENT_COLUMNS, self._last_seq, since, _EVENTS_AT_ONCE)

    def _extend(self, events: list[Event], now: float) -> None:
        if self.unreadable:
            events = [event for event in events if event.instance not in self.unreadable]
        if errors := self.live.extend(events):
            self.unreadable |= errors
            self._retry_at = now + _READ_AGAIN_S

    def _add_stored_spending(self, instances: list[str]) -> None:
        """A limit covers a run's whole life, which may have begun before its state did."""
        states = (self.live.states[name] for name in instances if name in self.live.states)
        new = {
            state.runs.main.identity.instance: state
            for state in states
            if not state.runs.main.has_stored_spending
        }
        if not new:
            return
        runs = [state.runs.main.identity.run for state in new.values()]
        for row in spending(self._database, list(new), runs, self._last_seq).to_pylist():
            new[row["instance"]].restore_spending(row["tokens"], row["cost_usd"])
