"""The recent events that the live loop looks at, so that a tick does not grow with the store."""

from collections.abc import Collection

import polars as pl

from fleetward_analytics.frames import EVENT_COLUMNS, events_frame
from fleetward_core.events import Origin
from fleetward_core.settings import Detect
from fleetward_store.database import Database
from fleetward_store.queries import live_events

_EVENTS_PER_INSTANCE = 2000


class EventWindow:
    def __init__(self, database: Database, limits: Detect) -> None:
        self._database = database
        self._length_s = limits.forget_s + limits.ceiling_s
        self._events = events_frame([])
        self._last_seq = 0

    def refresh(self, now: float) -> dict[str, float]:
        """Take in what was stored since the last call. Returns who was heard from, and when."""
        since = now - self._length_s
        fresh = pl.DataFrame(live_events(self._database, self._last_seq, since)).sort("seq")
        if not fresh.is_empty():
            self._last_seq = fresh["seq"][-1]
        newer = pl.int_range(pl.len()).reverse().over("instance")
        self._events = (
            pl.concat([self._events, fresh.select(EVENT_COLUMNS.keys())])
            .filter(pl.col("received_at") >= since, newer < _EVENTS_PER_INSTANCE)
            .rechunk()
        )
        heard = fresh.filter(pl.col("origin") != Origin.SUPERVISOR.value)
        return dict(heard.group_by("instance").agg(pl.max("received_at")).iter_rows())

    def of(self, instances: Collection[str]) -> pl.DataFrame:
        return self._events.filter(pl.col("instance").is_in(list(instances)))
