"""The data for views that only a running daemon has: its last tick, and the panes' screens."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from fleetward.api.queries import Queries
from fleetward.federation.topology import Topology
from fleetward.gaps import GapLog
from fleetward_collector.panes.servers import PaneServers
from fleetward_collector.panes.tracker import PaneTracker
from fleetward_core.client import Row
from fleetward_core.incidents import Assessment
from fleetward_core.problems import Problem
from fleetward_store.screens import ScreenStore
from fleetward_supervisor.evaluator import Evaluator

_TREND_POINTS = 24
_TICKS_PER_POINT = 3
_TICKS_PER_SUMMARY = 12  # the status bar shows it, and any other view brings it up to date


class LiveState:
    """The running daemon's in-memory state. The decision loop updates it, and views read it."""

    def __init__(
        self,
        evaluator: Evaluator,
        panes: PaneServers | None,
        topology: Topology,
        queries: Queries,
        about: Callable[[], Row],
        gaps: GapLog,
        assessments: Callable[[], Sequence[Assessment]] = tuple,
    ) -> None:
        self.assessments = assessments
        self.evaluator = evaluator
        self._topology = topology
        self.about = about
        self.gaps = gaps
        self.ticked_at = queries.clock()
        self.tick_took_s: float | None = None
        self.trends: dict[str, deque[float]] = {}
        self._panes = panes
        self._queries = queries
        self._screens = ScreenStore(queries.database, queries.settings.store)
        self._ticks = 0

    @contextmanager
    def tick(self) -> Iterator[None]:
        """Wraps a tick of the decision loop: times it, and saves screens and score trends."""
        began_at = time.monotonic()
        yield
        self._screens.keep_for_new_incidents(self._screen)
        if self._ticks % _TICKS_PER_POINT == 0:
            scores = self.features("score")
            has_newcomer = any(row["instance"] not in self.trends for row in scores)
            if has_newcomer or self._ticks % _TICKS_PER_SUMMARY == 0:
                self._queries.instance_summary.refresh_outline(self._queries.database)
            self.trends = {
                row["instance"]: deque(
                    [*self.trends.get(row["instance"], ()), round(row["score"], 2)], _TREND_POINTS
                )
                for row in scores
            }
        self._ticks += 1
        self.ticked_at, self.tick_took_s = self._queries.clock(), time.monotonic() - began_at

    def problems(self) -> list[Problem]:
        late_s = self._queries.clock() - self.ticked_at
        if late_s <= self._queries.settings.blind_after_s:
            return []
        return [
            Problem("the decision loop is completing no ticks, so no agent is assessed", late_s)
        ]

    def tracker(self, instance: str) -> PaneTracker | None:
        trackers = self._panes.trackers() if self._panes else []
        return next((tracker for tracker in trackers if tracker.instance == instance), None)

    def _screen(self, instance: str) -> str | None:
        tracker = self.tracker(instance)
        return tracker.screen if tracker else None

    def waits(self) -> dict[str, str]:
        """Maps each waiting instance to the peer that it waits for, including on child hosts."""
        if self._topology.children.known:
            return self._topology.waits
        rows = self.features("waits_on")
        return {row["instance"]: row["waits_on"] for row in rows if row["waits_on"]}

    def host_modes(self) -> dict[str, str]:
        """The mode of each child daemon."""
        return {host: child.snapshot.mode for host, child in self._topology.children.known.items()}

    def features(self, *columns: str) -> list[Row]:
        """The given feature columns of each open instance, at the last tick."""
        scored = self.evaluator.scored
        return [] if scored.is_empty() else scored.select("instance", *columns).to_dicts()
