"""Builds the snapshot of its current state that a child daemon sends to its parent."""

import math
from collections.abc import Callable

from fleetward.federation.protocol import Snapshot, SummaryRow
from fleetward.federation.topology import Topology
from fleetward_core.client import Row
from fleetward_core.settings import Settings
from fleetward_core.version import __version__
from fleetward_supervisor.overrides import Overrides

_KPIS_EVERY_S = 300  # computing them reads the whole history


class Snapshots:
    """Reads this host's instances, KPIs, mode and pauses for each report."""

    def __init__(
        self,
        settings: Settings,
        topology: Topology,
        overrides: Overrides,
        *,
        read_instances: Callable[[], list[Row]],
        read_kpis: Callable[[], list[Row]],
        clock: Callable[[], float],
    ) -> None:
        self._settings = settings
        self._read_instances = read_instances
        self._read_kpis = read_kpis
        self._clock = clock
        self._topology = topology
        self._overrides = overrides
        self._kpis: list[Row] = []
        self._kpis_at = -math.inf

    def take(self) -> Snapshot:
        now = self._clock()
        if abs(now - self._kpis_at) >= _KPIS_EVERY_S:
            self._kpis, self._kpis_at = self._read_kpis(), now
        since = now - self._settings.detect.forget_s
        rows = [row for row in self._read_instances() if not row["imported"]]
        return Snapshot(
            version=__version__,
            mode=self._overrides.fleet_mode,
            paused=self._overrides.paused(),
            instances=[SummaryRow(**row) for row in rows if (row["last_seen_at"] or 0) >= since],
            sightings=self._topology.local_instances,
            kpis=self._kpis,
            ticked_at=self._topology.ticked_at,
            sent_at=self._clock(),
        )
