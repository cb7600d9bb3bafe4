"""How this host is now, for its parent."""

import math

from fleetward import __version__
from fleetward.api.queries import Reports
from fleetward.federation.protocol import CensusRow, Snapshot
from fleetward.federation.topology import Family
from fleetward_core.client import Row
from fleetward_supervisor.overrides import Steering

_KPIS_EVERY_S = 300  # they read the whole history


class Snapshots:
    def __init__(self, reports: Reports, family: Family, steering: Steering) -> None:
        self._reports = reports
        self._family = family
        self._steering = steering
        self._kpis: list[Row] = []
        self._kpis_at = -math.inf

    def take(self) -> Snapshot:
        now = self._reports.clock()
        if abs(now - self._kpis_at) >= _KPIS_EVERY_S:
            self._kpis, self._kpis_at = self._reports.kpis(), now
        since = now - self._reports.settings.detect.forget_s
        rows = [row for row in self._reports.instances() if not row["imported"]]
        return Snapshot(
            version=__version__,
            mode=self._steering.fleet_mode,
            paused=self._steering.paused(),
            instances=[CensusRow(**row) for row in rows if (row["last_seen_at"] or 0) >= since],
            sightings=self._family.own,
            kpis=self._kpis,
            ticked_at=self._family.ticked_at,
            sent_at=self._reports.clock(),
        )
