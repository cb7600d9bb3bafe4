"""Wraps the routes that steer, so that a call about a child's instance or incident goes to it."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from starlette.requests import Request

from fleetward.federation.protocol import IncidentVersion
from fleetward.federation.remote_commands import RemoteCommands
from fleetward.federation.topology import Topology
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_store.journal import Journal

Work = Callable[[Request, bytes], object]


@dataclass(frozen=True)
class Relay:
    topology: Topology
    orders: RemoteCommands
    journal: Journal
    ring: Callable[[], None]  # wakes the children's polls

    def answering(self, here: Work) -> Work:
        def work(request: Request, body: bytes) -> object:
            given = request.path_params
            is_passed = self._pass_on("answer", given["id"], {"word": given["word"]})
            return {} if is_passed else here(request, body)

        return work

    def escalating(self, here: Work) -> Work:
        def work(request: Request, body: bytes) -> object:
            asked = json.loads(body)
            return None if self._pass_on("escalations", asked["id"], asked) else here(request, body)

        return work

    def overrides(self, here: Work) -> Work:
        def work(request: Request, body: bytes) -> object:
            change = json.loads(body)
            # Else this host would act until the parent's next word paused it again.
            if change == {"instance": None, "paused": False} and self.topology.is_held_from_above():
                raise FleetwardError("the parent has paused every host; `fleetward resume` there")
            if place := self.topology.children.place_of(change["instance"] or ""):
                instance, host = place
                return self.orders.give(host, kind="steer", content=change | {"instance": instance})
            result = here(request, body)
            self.ring()  # a pause of the whole fleet is for them too
            return result

        return work

    def requesting(self, here: Work) -> Work:
        def work(request: Request, body: bytes) -> object:
            asked = json.loads(body)
            if not (place := self.topology.children.place_of(asked["instance"])):
                return here(request, body)
            instance, host = place
            there = self.orders.give(host, kind="requests", content=asked | {"instance": instance})
            # A child reports before it answers, so the copy is here, unless it has a long backlog.
            copies = self.journal.incidents(
                "WHERE host = $host AND host_id = $id", host=host, id=there
            )
            if not copies:
                raise FleetwardError(f"{host} has taken the request, but has not reported it yet")
            return copies[-1].id

        return work

    def _pass_on(self, kind: str, incident_id: int, content: Row) -> bool:
        """False if the incident is this daemon's own."""
        incident = next(iter(self.journal.incidents("WHERE id = $id", id=incident_id)), None)
        if incident is None or incident.host is None or incident.host_id is None:
            return False
        if incident.host not in self.topology.children.known:
            raise FleetwardError(f"the host {incident.host} has been forgotten")
        steps = len(self.journal.decisions([incident]))
        seen = IncidentVersion(
            id=incident.host_id, detected_at=incident.detected_at, decisions=steps
        )
        self.orders.give(incident.host, kind=kind, incident=seen, content=content)
        return True
