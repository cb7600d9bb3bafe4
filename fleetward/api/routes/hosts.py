"""The routes through which child daemons report to their parent and fetch its commands.

The operator's routes that list and forget child hosts are here too.
"""

from collections.abc import Callable
from http import HTTPStatus

import duckdb
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from fleetward.api.auth import TokenOnly
from fleetward.api.queries import Queries
from fleetward.api.routes.control import read_body, route
from fleetward.federation import protocol
from fleetward.federation.mirror import Mirror
from fleetward.federation.relay import Relay
from fleetward.federation.remote_commands import RemoteCommands
from fleetward.federation.topology import Topology
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.problems import describe_bug
from fleetward_core.settings.hosts import is_host_name
from fleetward_core.tokens import host_token
from fleetward_core.vocabulary import FLEET
from fleetward_store.database import StoreUnavailableError
from fleetward_store.failures import is_transient
from fleetward_store.journal import Journal
from fleetward_supervisor.loop import Supervisor
from fleetward_supervisor.notifications.notices import Notice


class HostRoutes:
    """Every daemon serves these. It becomes a parent when a host reports with a valid token."""

    def __init__(
        self,
        home: Home,
        topology: Topology,
        supervisor: Supervisor,
        queries: Queries,
        notify: Callable[[Notice], None],
    ) -> None:
        self._topology, self._children = topology, topology.children
        self._overrides = supervisor.overrides
        self._clock = queries.clock
        self._secret = home.token()
        self._journal = Journal(queries.database, queries.settings.store)
        self._mirror = Mirror(
            self._journal, supervisor.incident_ids, supervisor.decision_ids, notify
        )
        commands = RemoteCommands()
        self._mailbox = commands.mailbox
        self.relay = Relay(topology, commands, self._journal)
        self._app = Starlette(
            routes=[
                Route("/logs", self._report, methods=["POST"]),
                Route("/orders", self._poll, methods=["POST"]),
            ],
            exception_handlers={
                FleetwardError: _on_bad_request,
                ClientDisconnect: _on_bad_request,
                StoreUnavailableError: _on_store_failure,
                duckdb.Error: _on_store_failure,
                OSError: _on_store_failure,
                Exception: _on_bug,
            },
        )
        self.routes = [Mount(protocol.ROUTES, self._authenticate)]
        self.api_routes = [
            route("GET", "/hosts", lambda *_: self._children.rows(self._clock())),
            route("POST", "/hosts/forget", self._forget),
        ]

    def close(self) -> None:
        """Call this before stopping the server, which would wait for every poll to end."""
        self._mailbox.close()

    async def _authenticate(self, scope: Scope, receive: Receive, send: Send) -> None:
        host = Headers(scope=scope).get(protocol.HOST_HEADER, "")
        app: ASGIApp = PlainTextResponse(
            f"{protocol.HOST_HEADER} is no name", HTTPStatus.UNAUTHORIZED
        )
        if is_host_name(host):
            hint = f"that is not the token that `fleetward hosts token {host}` prints on the parent"
            app = TokenOnly(self._app, host_token(self._secret, host), hint=hint)
        await app(scope, receive, send)

    async def _report(self, request: Request) -> Response:
        await run_in_threadpool(self._store, request.headers, await _body(request))
        return Response(media_type="application/x-protobuf")  # OTLP's success is empty

    def _store(self, headers: Headers, body: bytes) -> None:
        if self._topology.from_parent:
            raise FleetwardError("this daemon has a parent itself, so it cannot be one")
        for report in protocol.reports_in(body, headers.get("content-encoding") == "gzip"):
            self._children.record_snapshot(
                headers[protocol.HOST_HEADER], report.snapshot, self._clock()
            )
            self._mirror.store(headers[protocol.HOST_HEADER], report)

    async def _poll(self, request: Request) -> Response:
        host = request.headers[protocol.HOST_HEADER]
        poll = read_body(protocol.PollRequest, await _body(request))
        for reply in poll.answers:
            self._mailbox.reply(host, reply.id, reply)
        messages = await self._mailbox.poll(
            host, poll.wait_s, request.receive, until=lambda: self._is_paused() != poll.paused
        )
        response = protocol.PollResponse(
            ruling=self._topology.directive_for(host).model_copy(
                update={"paused": self._is_paused()}
            ),
            orders=[command for _, command in messages],
        )
        return Response(response.model_dump_json(), media_type="application/json")

    def _is_paused(self) -> bool:
        return self._overrides.is_paused(FLEET)

    def _forget(self, _: Request, body: bytes) -> Row:
        host = body.decode(errors="replace")
        self._children.forget(host)
        self._mirror.abandon(host, self._clock())
        return {}


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > protocol.MAX_REPORT_BYTES:
            raise FleetwardError(f"the body is over {protocol.MAX_REPORT_BYTES >> 20} MiB")
    return bytes(body)


def _on_store_failure(_: Request, error: Exception) -> Response:
    if not is_transient(error):
        raise error
    return PlainTextResponse(str(error).partition("\n")[0], HTTPStatus.SERVICE_UNAVAILABLE)


def _on_bug(_: Request, error: Exception) -> Response:
    """Starlette raises the error again afterwards, and the server logs its traceback."""
    return PlainTextResponse(describe_bug(error), HTTPStatus.INTERNAL_SERVER_ERROR)


def _on_bad_request(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), HTTPStatus.BAD_REQUEST)
