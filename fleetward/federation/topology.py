"""This daemon's place among hosts, as a parent or a child, and what that adds to a tick."""

import math
from collections.abc import Callable, Sequence

import polars as pl

from fleetward.federation.children import ChildHosts
from fleetward.federation.cross_host import (
    HERE,
    assess_all_hosts,
    ruled,
    sightings,
    wait_rulings,
    waits,
)
from fleetward.federation.protocol import Directive, RemoteInstance
from fleetward_core.incidents import Assessment
from fleetward_core.settings import Settings


class Topology:
    def __init__(self, children: ChildHosts, settings: Settings) -> None:
        self.children = children
        self.from_parent: Callable[[], Directive] | None = None
        self.own: list[RemoteInstance] = []
        self.waits: dict[str, str] = {}  # on a parent: who waits for whom, on all hosts
        self.ticked_at: float | None = None
        self._settings = settings
        self._rulings: dict[str, Directive] = {}
        self._awake_since = -math.inf

    def ruling_for(self, host: str) -> Directive:
        return self._rulings.get(host) or Directive()

    def is_held_from_above(self) -> bool:
        return self.from_parent is not None and self.from_parent().paused

    def merge_remote(
        self, assessments: Sequence[Assessment], scored: pl.DataFrame, now: float
    ) -> list[Assessment]:
        if self.ticked_at is None or abs(now - self.ticked_at) > self._settings.blind_after_s:
            self._awake_since = now
        self.ticked_at = now
        if not (self.from_parent or self.children.known):
            return list(assessments)
        self.own = sightings(scored, self._settings.detect)
        if self.from_parent:
            return ruled(assessments, self.own, self.from_parent(), self._settings)
        of_all = self._rule(now)
        return [
            *ruled(assessments, self.own, self.ruling_for(HERE), self._settings),
            *self.children.assess(now, self._awake_since),
            of_all,
        ]

    def _rule(self, now: float) -> Assessment:
        heard, silent = {HERE: self.own}, dict[str, list[RemoteInstance]]()
        fresh_s = min(self._settings.blind_after_s, self._settings.hosts.silent_s)
        for host, child in self.children.known.items():
            (heard if now - child.heard_at <= fresh_s else silent)[host] = child.snapshot.sightings
        of_all = assess_all_hosts(heard, self._settings.detect, now)
        faults, self.waits = wait_rulings(heard, silent), waits(heard, silent)
        self._rulings = {
            host: Directive(waits=faults.get(host, {}), outage=bool(of_all.findings))
            for host in heard
        }
        return of_all
