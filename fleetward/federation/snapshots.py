"""How this host is now, for its parent."""

import math

from fleetward.api.queries import Queries
from fleetward.federation.protocol import Snapshot, SummaryRow
from fleetward.federation.topology import Topology
from fleetward_core.client import Row
from fleetward_core.version import __version__
from fleetward_supervisor.overrides import Overrides

_KPIS_EVERY_S = 300  # they read the whole history


class Snapshots:
    def __init__(self, queries: Queries, topology: Topology, overrides: Overrides) -> None:
        self._queries = queries
        self._topology = topology
        self._overrides = overrides
        self._kpis: list[Row] = []
        self._kpis_at = -math.inf

    def take(self) -> Snapshot:
        now = self._queries.clock()
        if abs(now - self._kpis_at) >= _KPIS_EVERY_S:
            self._kpis, self._kpis_at = self._queries.kpis(), now
        since = now - self._queries.settings.detect.forget_s
        rows = [row for row in self._queries.instances() if not row["imported"]]
        return Snapshot(
            version=__version__,
            mode=self._overrides.fleet_mode,
            paused=self._overrides.paused(),
            instances=[SummaryRow(**row) for row in rows if (row["last_seen_at"] or 0) >= since],
            sightings=self._topology.own,
            kpis=self._kpis,
            ticked_at=self._topology.ticked_at,
            sent_at=self._queries.clock(),
        )
