"""The recent past that the live loop looks at, so that a tick does not grow with the store."""

import polars as pl

from fleetward_analytics.frames import EVENT_COLUMNS, events_frame
from fleetward_analytics.timeline import build_timeline
from fleetward_core.events import Origin
from fleetward_core.settings import Settings
from fleetward_store.database import Database
from fleetward_store.queries import live_events, spending

_EVENTS_PER_INSTANCE = 2000
_PEERS_S = 4200  # as far back as peers' baselines and services' usual figures reach


class EventWindow:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        rules = [settings.detect_for(rule.match) for rule in settings.instances]
        limits = [settings.detect, *rules]
        self._length_s = max(_PEERS_S, *(each.forget_s + each.ceiling_s for each in limits))
        self._limits_spending = any(each.max_tokens or each.max_cost_usd for each in limits)
        self._events = events_frame([])
        self._last_seq = 0
        self.timeline = build_timeline(self._events, settings)

    def refresh(self, now: float) -> dict[str, float]:
        """Take in what was stored since the last call. Returns who was heard from, and when."""
        since = now - self._length_s
        fresh = pl.DataFrame(live_events(self._database, self._last_seq, since)).sort("seq")
        if fresh.is_empty():
            return {}
        received, newer = pl.col("received_at"), pl.int_range(pl.len()).reverse().over("instance")
        events = pl.concat([self._events, fresh.select(EVENT_COLUMNS.keys())], rechunk=True).filter(
            received >= since, newer < _EVENTS_PER_INSTANCE
        )
        # An instance's timeline depends on its own events alone, so only the changed are rebuilt.
        changed = pl.col("instance").is_in(fresh["instance"].unique().implode())
        kept = self.timeline.filter(~changed, received >= since)
        rebuilt = build_timeline(events.filter(changed), self._settings)
        self.timeline = pl.concat([kept, rebuilt], rechunk=True)
        self._events, self._last_seq = events, fresh["seq"][-1]
        heard = fresh.filter(pl.col("origin") != Origin.SUPERVISOR.value)
        return dict(heard.group_by("instance").agg(pl.max("received_at")).iter_rows())

    def with_whole_spending(self, features: pl.DataFrame) -> pl.DataFrame:
        """A limit on tokens or cost is for an instance's whole life, which outlasts the window."""
        if not self._limits_spending:
            return features
        spent = spending(self._database, features["instance"].to_list())
        return features.update(pl.DataFrame(spent), on="instance")
