"""Keeps the timeline up to date for the daemon, by adding new events and dropping old rows."""

import polars as pl

from fleetward_analytics.cohorts import SLOT_S, Peers, peers_at, sound_samples, summarise
from fleetward_analytics.features import features_of, totals_of
from fleetward_analytics.frames import by_limits, events_frame
from fleetward_analytics.rolling_buffer import RollingBuffer
from fleetward_analytics.services import ended_runs
from fleetward_analytics.timeline import build_timeline, timeline_rows
from fleetward_analytics.totals import WINDOW_S
from fleetward_core.settings import DetectSettings, Settings

_received = pl.col("received_at")


class LiveTimeline:
    """An incremental timeline, which gives the same features as one built from all events."""

    def __init__(self, settings: Settings, length_s: float) -> None:
        """Rows older than `length_s` are dropped. Values carried into later rows remain."""
        self._settings = settings
        self._length_s = length_s
        self._buffers: dict[DetectSettings, RollingBuffer] = {}
        self._last_rows = build_timeline(events_frame([]), settings)
        self._totals = totals_of(self._last_rows)
        self._samples = sound_samples(self._last_rows)
        self._summaries = summarise(self._samples)
        self._peers: dict[float, Peers] = {}  # of the slot that is under way
        self.runs = ended_runs(self._last_rows)

    def extend(self, events: pl.DataFrame, now: float) -> None:
        rows = pl.concat(
            timeline_rows(part, limits, self._buffer(limits), self._last_rows)
            for limits, part in by_limits(events, self._settings)
        )
        is_last = pl.col("instance").ne_missing(pl.col("instance").shift(-1))
        unchanged = ~pl.col("instance_key").is_in(rows["instance_key"].implode())
        self._last_rows = _joined(self._last_rows.filter(unchanged), rows.filter(is_last))
        self._samples = _joined(self._samples, sound_samples(rows))
        self.runs = _joined(self.runs, ended_runs(rows))
        self._totals = _joined(self._totals, totals_of(rows))
        self._trim_totals(now)

    def features(self, instances: list[str], now: float) -> pl.DataFrame:
        is_recent = _received >= now - self._length_s
        self._last_rows, self.runs = self._last_rows.filter(is_recent), self.runs.filter(is_recent)
        points = pl.DataFrame({"instance": instances}, {"instance": pl.String})
        # The clock may have been set back.
        current = self._last_rows.with_columns(_received.clip(upper_bound=now))
        return features_of(current, self._totals, self._peers_at(now), points.with_columns(now=now))

    def _buffer(self, limits: DetectSettings) -> RollingBuffer:
        return self._buffers.setdefault(limits, RollingBuffer(self._length_s))

    def _trim_totals(self, now: float) -> None:
        """Keeps the window's rows, and each instance's last row before the window."""
        is_old = self._totals["received_at"] <= now - WINDOW_S
        known = pl.col("instance").is_in(self._last_rows["instance"].implode())
        last_old = self._totals.filter(is_old).filter(pl.col("instance").is_last_distinct(), known)
        self._totals = _joined(last_old, self._totals.filter(~is_old))

    def _peers_at(self, now: float) -> Peers:
        is_over = self._samples["received_at"] < now // SLOT_S * SLOT_S
        if is_over.any():
            kept = self._summaries.filter(pl.col("of_slot") * SLOT_S >= now - self._length_s)
            self._summaries = _joined(kept, summarise(self._samples.filter(is_over)))
            self._samples = self._samples.filter(~is_over)
        slot = now // SLOT_S
        if is_over.any() or slot not in self._peers:
            self._peers = {slot: peers_at(pl.Series([now], dtype=pl.Float64), self._summaries)}
        return self._peers[slot]


def _joined(earlier: pl.DataFrame, later: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([earlier, later], rechunk=True)
