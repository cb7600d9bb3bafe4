"""Wires the daemon to other hosts: as a parent, as a child, and through leases in Redis."""

import hashlib
from contextlib import ExitStack

from fleetward.api.queries import Queries
from fleetward.daemon.background import PeriodicTask
from fleetward.federation.backlog import Backlog
from fleetward.federation.children import ChildHosts
from fleetward.federation.snapshots import Snapshots
from fleetward.federation.topology import Topology
from fleetward.federation.uplink import Uplink
from fleetward_core.client import DaemonClient
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_store.journal import Journal
from fleetward_supervisor.coordinator import RedisCoordinator
from fleetward_supervisor.overrides import Overrides

_REPORTER_STALLED_S = 120  # one round is several requests, each with a timeout of its own
# A lease lasts while there is an open incident that this daemon has acted on.
_LEASED_INSTANCES = """
    SELECT DISTINCT instance FROM decisions WHERE acted_at IS NOT NULL
        AND incident_id IN (SELECT id FROM incidents WHERE closed_at IS NULL AND host IS NULL)
"""


class Federation:
    """Builds the topology, and the uplink and Redis coordinator if they are configured."""

    def __init__(self, stack: ExitStack, home: Home, settings: Settings) -> None:
        self._home = home
        self._settings = settings
        self._uplink: Uplink | None = None
        self.topology = Topology(ChildHosts(home.path / "hosts", settings), settings)
        self.coordinator: RedisCoordinator | None = None
        if url := settings.hosts.redis:
            daemon_id = hashlib.sha256(f"daemon {home.token()}".encode()).hexdigest()[:16]
            self.coordinator = RedisCoordinator(url.get_secret_value(), daemon_id, settings)
            stack.callback(self.coordinator.close)

    def periodic_tasks(
        self, queries: Queries, overrides: Overrides, port: int
    ) -> list[PeriodicTask]:
        """Call this before the first tick, since it connects the topology to the parent."""
        hosts, database, periodic_tasks = self._settings.hosts, queries.database, []
        if coordinator := self.coordinator:

            def renew() -> None:
                coordinator.renew(database.read(_LEASED_INSTANCES)[0].to_pylist())

            periodic_tasks.append(PeriodicTask("lease keeper", hosts.lease_s / 4, renew))
        if hosts.parent and hosts.token:
            # A parent with a new home gives out new tokens, and needs everything again.
            link = hashlib.sha256(hosts.token.get_secret_value().encode()).hexdigest()[:16]
            snapshots = Snapshots(
                self._settings,
                self.topology,
                overrides,
                read_instances=queries.recent_instances,
                read_kpis=queries.kpis,
                clock=queries.clock,
            )
            self._uplink = uplink = Uplink(
                self._settings,
                Backlog(database, self._home.path / "parent.json", link),
                snapshots.take,
                Journal(database),
                overrides,
                DaemonClient(port, self._home.token()),
                queries.clock,
            )
            self.topology.from_parent = uplink.directive
            periodic_tasks.append(
                PeriodicTask("reporter", uplink.round_s, uplink.sync, _REPORTER_STALLED_S)
            )
        return periodic_tasks

    def problems(self) -> list[str]:
        return [
            text for part in (self._uplink, self.coordinator) if part and (text := part.warning)
        ]
