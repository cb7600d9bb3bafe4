"""Merges what is known from other hosts into the assessments of each tick."""

import math
from collections.abc import Callable, Sequence

import polars as pl

from fleetward.federation.children import ChildHosts
from fleetward.federation.cross_host import (
    PARENT_HOST,
    apply_directive,
    assess_all_hosts,
    cross_host_wait_faults,
    cycle_members,
    remote_instances,
    waits,
)
from fleetward.federation.protocol import Directive, RemoteInstance
from fleetward_core.incidents import Assessment
from fleetward_core.settings import Settings


class Topology:
    """Knows this daemon's children or its parent. With neither, it changes nothing."""

    def __init__(self, children: ChildHosts, settings: Settings) -> None:
        self.children = children
        self.from_parent: Callable[[], Directive] | None = None
        self.local_instances: list[RemoteInstance] = []
        self.waits: dict[str, str] = {}  # on a parent: who waits for whom, on all hosts
        self.ticked_at: float | None = None
        self._settings = settings
        self._directives: dict[str, Directive] = {}
        self._awake_since = -math.inf
        self._in_cycle_since: dict[tuple[str, str], float] = {}  # by host and instance

    def directive_for(self, host: str) -> Directive:
        return self._directives.get(host) or Directive()

    def is_paused_by_parent(self) -> bool:
        return self.from_parent is not None and self.from_parent().paused

    def merge_remote(
        self, assessments: Sequence[Assessment], scored: pl.DataFrame, now: float
    ) -> list[Assessment]:
        """Corrects a tick's assessments. A parent adds assessments of the hosts themselves."""
        if self.ticked_at is None or abs(now - self.ticked_at) > self._settings.blind_after_s:
            self._awake_since = now
        self.ticked_at = now
        if not (self.from_parent or self.children.known):
            return list(assessments)
        self.local_instances = remote_instances(scored, self._settings.detect)
        if self.from_parent:
            return apply_directive(
                assessments, self.local_instances, self.from_parent(), self._settings
            )
        all_hosts = self._evaluate_hosts(now)
        return [
            *apply_directive(
                assessments, self.local_instances, self.directive_for(PARENT_HOST), self._settings
            ),
            *self.children.assess(now, self._awake_since),
            all_hosts,
        ]

    def _evaluate_hosts(self, now: float) -> Assessment:
        """Updates each host's directive, and returns the assessment of all hosts together."""
        reporting, silent = {PARENT_HOST: self.local_instances}, dict[str, list[RemoteInstance]]()
        fresh_s = min(self._settings.blind_after_s, self._settings.hosts.silent_s)
        for host, child in self.children.known.items():
            (reporting if now - child.heard_at <= fresh_s else silent)[host] = (
                child.snapshot.sightings
            )
        all_hosts = assess_all_hosts(reporting, self._settings.detect, now)
        faults, self.waits = cross_host_wait_faults(reporting, silent), waits(reporting, silent)
        self._in_cycle_since = {
            member: self._in_cycle_since.get(member, now)
            for member in sorted(cycle_members(reporting, silent))
        }
        deadlocked: dict[str, list[str]] = {host: [] for host in reporting}
        for (host, name), since in self._in_cycle_since.items():
            if now - since >= self._settings.detect_for(name).deadlock_s:
                deadlocked[host].append(name)
        self._directives = {
            host: Directive(
                waits=faults.get(host, {}),
                deadlocked=deadlocked[host],
                outage=bool(all_hosts.findings),
            )
            for host in reporting
        }
        return all_hosts
