"""Sends an API call on to the child daemon whose instance or incident it is about."""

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

RouteHandler = Callable[[Request, bytes], object]


@dataclass(frozen=True)
class _Forwarded:
    result: object


@dataclass(frozen=True)
class Relay:
    """Each public method wraps the handler of one route, which runs only for a local target."""

    topology: Topology
    commands: RemoteCommands
    journal: Journal

    def answering(self, local: RouteHandler) -> RouteHandler:
        def handle(request: Request, body: bytes) -> object:
            params = request.path_params
            is_forwarded = self._forward("answer", params["id"], {"word": params["word"]})
            return {} if is_forwarded else local(request, body)

        return handle

    def escalating(self, local: RouteHandler) -> RouteHandler:
        def handle(request: Request, body: bytes) -> object:
            content = json.loads(body)
            return (
                None
                if self._forward("escalations", content["id"], content)
                else local(request, body)
            )

        return handle

    def overrides(self, local: RouteHandler) -> RouteHandler:
        def handle(request: Request, body: bytes) -> object:
            change = json.loads(body)
            # Otherwise this host would act until the parent's next directive paused it again.
            if (
                change == {"instance": None, "paused": False}
                and self.topology.is_paused_by_parent()
            ):
                raise FleetwardError("the parent has paused every host; `fleetward resume` there")
            if location := self.topology.children.locate(change["instance"] or ""):
                instance, host = location
                return self.commands.run(
                    host, kind="steer", content=change | {"instance": instance}
                )
            result = local(request, body)
            self.commands.mailbox.wake_polls()  # a pause of the whole fleet applies to children too
            return result

        return handle

    def requesting(self, local: RouteHandler) -> RouteHandler:
        def handle(request: Request, body: bytes) -> object:
            content = json.loads(body)
            if not (location := self.topology.children.locate(content["instance"])):
                return local(request, body)
            instance, host = location
            remote_id = self.commands.run(
                host, kind="requests", content=content | {"instance": instance}
            )
            # A child reports before it replies, so its incident is here unless its backlog is long.
            copies = self.journal.incidents(
                "WHERE host = $host AND host_id = $id", host=host, id=remote_id
            )
            if not copies:
                raise FleetwardError(f"{host} has taken the request, but has not reported it yet")
            return copies[-1].id

        return handle

    def about_instance(self, kind: str, local: RouteHandler) -> RouteHandler:
        def handle(request: Request, body: bytes) -> object:
            content = json.loads(body)
            if not (location := self.topology.children.locate(content["instance"])):
                return local(request, body)
            instance, host = location
            result = self.commands.run(host, kind=kind, content=content | {"instance": instance})
            if result.get("question"):  # so that the answer finds its way back
                result["question"]["id"] += f"@{host}"
            return result

        return handle

    def choosing(self, local: RouteHandler) -> RouteHandler:
        def handle(request: Request, body: bytes) -> object:
            content = json.loads(body)
            if isinstance(content["id"], int):
                forwarded = self._forward("choices", content["id"], content)
                return forwarded.result if forwarded else local(request, body)
            question, _, host = content["id"].partition("@")
            if host not in self.topology.children.known:
                return local(request, body)
            return self.commands.run(host, kind="choices", content=content | {"id": question})

        return handle

    def _forward(self, kind: str, incident_id: int, content: Row) -> _Forwarded | None:
        """Sends a command to the incident's host. Returns None if the incident is local."""
        incident = next(iter(self.journal.incidents("WHERE id = $id", id=incident_id)), None)
        if incident is None or incident.host is None or incident.host_id is None:
            return None
        if incident.host not in self.topology.children.known:
            raise FleetwardError(f"the host {incident.host} has been forgotten")
        decisions = len(self.journal.decisions([incident]))
        version = IncidentVersion(
            id=incident.host_id, detected_at=incident.detected_at, decisions=decisions
        )
        return _Forwarded(
            self.commands.run(incident.host, kind=kind, incident=version, content=content)
        )
