"""A sliding window of recent events, so that a tick's cost does not grow with the store."""

import polars as pl

from fleetward_analytics.frames import EVENT_COLUMNS
from fleetward_analytics.live import LiveTimeline
from fleetward_analytics.timeline import build_timeline
from fleetward_core.events import Origin
from fleetward_core.settings import Settings
from fleetward_store.database import Database
from fleetward_store.queries import last_of_each_kind, live_events, spending

_EVENTS_AT_ONCE = 50_000  # bounds the memory that catching up takes
_READ_AGAIN_S = 600  # how long an instance is left out after its events raised an exception
_SPENT = ("tokens", "cost_usd")
_PEERS_S = 4200  # as far back as peers' baselines and services' usual figures reach


class EventWindow:
    """Reads new events from the store into a timeline, and computes features from that."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        rules = [settings.detect_for(rule.match) for rule in settings.instances]
        limits = [settings.detect, *rules]
        self._length_s = max(_PEERS_S, *(each.forget_s + each.ceiling_s for each in limits))
        self._limits_spending = any(each.max_tokens or each.max_cost_usd for each in limits)
        self._refreshed_at = 0.0
        self.unreadable: dict[str, Exception] = {}  # by instance
        self._retry_at = 0.0
        self._reset()

    def _reset(self) -> None:
        self._last_seq = 0
        self._spent_earlier = pl.DataFrame(
            schema={"instance": pl.String, **dict.fromkeys(_SPENT, pl.Float64)}
        )
        self.timeline = LiveTimeline(self._settings, self._length_s)

    def refresh(self, now: float) -> dict[str, float]:
        """Reads what was stored since the last call. Returns each sender's latest time."""
        if self.unreadable and now >= self._retry_at:
            self.unreadable = {}
            self._reset()
        since, heard_at = now - self._length_s, dict[str, float]()
        if self._refreshed_at < since:  # some events may never be read
            self._spent_earlier = self._spent_earlier.clear()
        self._refreshed_at = now
        while len(fresh := self._read(since)):
            batches = [fresh]
            if self._last_seq == 0:
                # A question, a wait or a queue can stand all night, and through a restart.
                batches.insert(0, pl.DataFrame(last_of_each_kind(self._database, since)))
            if not all(self._extend(batch, now) for batch in batches):
                continue
            self._last_seq = fresh["seq"][-1]
            heard = fresh.filter(pl.col("origin") != Origin.SUPERVISOR.value)
            heard_at |= dict(heard.group_by("instance").agg(pl.max("received_at")).iter_rows())
            if len(fresh) < _EVENTS_AT_ONCE:
                break
        return heard_at

    def features(self, instances: list[str], now: float) -> pl.DataFrame:
        features = self.timeline.features(instances, now)
        return self._with_whole_spending(features) if self._limits_spending else features

    def _extend(self, events: pl.DataFrame, now: float) -> bool:
        """Returns False if one instance's events raised; the others' must then be read again."""
        events = events.select(EVENT_COLUMNS.keys())
        if self.unreadable:
            events = events.filter(~pl.col("instance").is_in(list(self.unreadable)))
        try:
            self.timeline.extend(events, now)
        except Exception:
            self._reset()  # the timeline may have taken in a part of them
            known = len(self.unreadable)
            for (instance,), own in events.group_by("instance"):
                try:
                    build_timeline(own, self._settings)
                except Exception as error:
                    self.unreadable[str(instance)] = error
            if len(self.unreadable) == known:
                raise
            self._retry_at = now + _READ_AGAIN_S
            return False
        return True

    def _read(self, since: float) -> pl.DataFrame:
        return pl.DataFrame(live_events(self._database, self._last_seq, since, _EVENTS_AT_ONCE))

    def _with_whole_spending(self, features: pl.DataFrame) -> pl.DataFrame:
        """Adds spending from before the window, as a limit covers an instance's whole life."""
        known = self._spent_earlier.join(features.select("instance"), "instance", "semi")
        newcomers = features.select("instance", "^total_.*$").join(known, "instance", "anti")
        if len(newcomers):
            stored = spending(self._database, newcomers["instance"].to_list(), self._last_seq)
            earlier = newcomers.join(pl.DataFrame(stored), "instance").select(
                "instance",
                *(pl.col(name) - pl.col(f"total_{name}").fill_null(0) for name in _SPENT),
            )
            known = pl.concat([known, earlier])
        self._spent_earlier = known
        spent = features.select("instance").join(known, "instance", "left", maintain_order="left")
        return features.with_columns(
            pl.sum_horizontal(f"total_{name}", spent[name]) for name in _SPENT
        )
