"""The recent past that the live loop looks at, so that a tick does not grow with the store."""

import polars as pl

from fleetward_analytics.frames import EVENT_COLUMNS, events_frame, is_kind
from fleetward_analytics.timeline import build_timeline
from fleetward_core.events import Origin
from fleetward_core.settings import Settings
from fleetward_store.database import Database
from fleetward_store.queries import KINDS_WITH_STATES, last_of_each_kind, live_events, spending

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
        if self._last_seq == 0:
            names = fresh["instance"].unique().to_list()
            earlier = pl.DataFrame(last_of_each_kind(self._database, names, since))
            self._events = earlier.sort("seq").select(EVENT_COLUMNS.keys())
        received = pl.col("received_at")
        events = _trimmed(pl.concat([self._events, fresh.select(EVENT_COLUMNS.keys())]), since)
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


def _trimmed(events: pl.DataFrame, since: float) -> pl.DataFrame:
    """A question, a wait or a queue can stand all night, so the last of each kind stays."""
    newer = pl.int_range(pl.len()).reverse().over("instance")
    is_recent = (pl.col("received_at") >= since) & (newer < _EVENTS_PER_INSTANCE)
    marked = events.with_columns(is_recent=is_recent)
    recent = marked.filter("is_recent")
    last_of_each = (
        marked.filter(
            ~pl.col("is_recent"), pl.col("instance").is_in(recent["instance"].unique().implode())
        )
        .with_columns(state=pl.when(is_kind(*KINDS_WITH_STATES)).then("name"))
        .unique(["instance", "kind", "state"], keep="last", maintain_order=True)
    )
    return pl.concat([part.select(events.columns) for part in (last_of_each, recent)], rechunk=True)
